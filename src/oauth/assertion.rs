//! The JWT by which a client proves that it has its private key.

use serde_json::json;

use super::{base64url, random_word, refused, unix_time};
use crate::error::Fault;

const LIFE: u64 = 300;

pub(super) fn sign(pem: &str, client: &str, issuer: &str) -> Result<String, Fault> {
    let now = unix_time();
    let claims = json!({
        "iss": client, "sub": client, "aud": issuer, "iat": now, "exp": now + LIFE, "jti": random_word()?,
    });
    let input = |algorithm: &str| {
        let header = json!({ "alg": algorithm, "typ": "JWT" });
        format!("{}.{}", base64url(header.to_string()), base64url(claims.to_string()))
    };
    let (input, signature) = signature(pem, input).map_err(refused)?;
    Ok(format!("{input}.{}", base64url(signature)))
}

/// `input` gives what is to be signed, for the name of the key's algorithm.
#[cfg(feature = "tls")]
fn signature(pem: &str, input: impl Fn(&str) -> String) -> Result<(String, Vec<u8>), &'static str> {
    use aws_lc_rs::rand::SystemRandom;
    use aws_lc_rs::signature::{
        ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, RSA_PKCS1_SHA256, RsaKeyPair,
    };
    use rustls::pki_types::PrivateKeyDer;
    use rustls::pki_types::pem::PemObject;

    const UNUSABLE: &str = "the private key is no unencrypted P-256 or RSA key in PEM form";
    let key = PrivateKeyDer::from_pem_slice(pem.trim_start_matches('\u{feff}').as_bytes());
    let (key, random) = (key.map_err(|_| UNUSABLE)?, SystemRandom::new());
    let der = key.secret_der();
    if let Ok(pair) = EcdsaKeyPair::from_private_key_der(&ECDSA_P256_SHA256_FIXED_SIGNING, der) {
        let input = input("ES256");
        let signature = pair.sign(&random, input.as_bytes()).map_err(|_| UNUSABLE)?;
        return Ok((input, signature.as_ref().to_vec()));
    }
    let pair =
        RsaKeyPair::from_pkcs8(der).or_else(|_| RsaKeyPair::from_der(der)).map_err(|_| UNUSABLE)?;
    let (input, mut signature) = (input("RS256"), vec![0; pair.public_modulus_len()]);
    pair.sign(&RSA_PKCS1_SHA256, &random, input.as_bytes(), &mut signature)
        .map_err(|_| UNUSABLE)?;
    Ok((input, signature))
}

#[cfg(not(feature = "tls"))]
fn signature(_: &str, _: impl Fn(&str) -> String) -> Result<(String, Vec<u8>), &'static str> {
    Err("a private key needs steadfast's feature `tls`")
}
