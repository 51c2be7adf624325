//! Which requests may be replayed. Anything that is not listed here runs at most once.

use std::collections::{HashMap, HashSet};

use super::listing::if_listed;
use super::{Builder, Mcp, Tool, ToolAnnotations};
use crate::error::Fault;
use crate::protocol::Attempt;
use crate::wire::Request;
use crate::wire::json::text_param;

/// The protocol's own reads.
const READS: [&str; 12] = [
    "ping",
    "server/discover",
    "tools/list",
    "resources/list",
    "resources/templates/list",
    "resources/read",
    "prompts/list",
    "prompts/get",
    "completion/complete",
    "tasks/get",
    "tasks/list",
    "tasks/result",
];

/// Which of a server's claims about its tools to act on. MCP says not to trust them blindly.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TrustHints {
    /// Replay tools marked `readOnlyHint`.
    ReadOnly,
    /// Also replay tools marked `idempotentHint`. A late replay of one, such as `write_file`, can
    /// undo what another client did in between.
    Idempotent,
}

#[derive(Default)]
pub(super) struct Allowlist {
    tools: HashSet<String>,
    trust: Option<TrustHints>,
    /// The idempotency argument of each tool that has one.
    pub(super) arguments: HashMap<String, String>,
}

impl Builder {
    /// Declares that these tools may be replayed after a lost connection.
    ///
    /// ```
    /// use steadfast::mcp::{Client, TrustHints};
    ///
    /// let client = Client::builder(steadfast::Process::new("mcp-server-git"))
    ///     .idempotent_tools(["git_status", "git_log"])
    ///     .trust_hints(TrustHints::ReadOnly)
    ///     .build();
    /// ```
    pub fn idempotent_tools(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.protocol.allowlist.tools.extend(names.into_iter().map(Into::into));
        self
    }

    /// Also replays the tools that the server marks as safe. By default its hints are ignored.
    pub fn trust_hints(mut self, trust: impl Into<Option<TrustHints>>) -> Self {
        self.protocol.allowlist.trust = trust.into();
        self
    }
}

impl Mcp {
    pub(super) fn allows_replay(
        &self,
        attempt: &mut Attempt<'_>,
        request: &Request,
    ) -> Result<bool, Fault> {
        if request.method() != "tools/call" {
            return Ok(READS.contains(&request.method()));
        }
        let Some(name) = text_param(request, "name") else { return Ok(false) };
        Ok(self.idempotency_argument(&name).is_some() || self.is_idempotent(attempt, &name)?)
    }

    /// `None` if only the server's hints can tell.
    pub(crate) fn is_declared_idempotent(&self, name: &str) -> Option<bool> {
        let is_listed = self.allowlist.tools.contains(name);
        (is_listed || self.allowlist.trust.is_none()).then_some(is_listed)
    }

    /// Whether the tool may run twice, whatever its arguments are.
    pub(crate) fn is_idempotent(
        &self,
        attempt: &mut Attempt<'_>,
        name: &str,
    ) -> Result<bool, Fault> {
        let trust = match (self.is_declared_idempotent(name), self.allowlist.trust) {
            (None, Some(trust)) => trust,
            (declared, _) => return Ok(declared == Some(true)),
        };
        // Fetched before the call: after a crash, the server that ran it can no longer be asked.
        let tools = if_listed(self.list_for_replay::<Tool>(attempt))?;
        let tool = tools.iter().find(|tool| tool.name == name);
        Ok(tool
            .and_then(|tool| tool.annotations.as_ref())
            .is_some_and(|hints| trust.accepts(hints)))
    }
}

impl TrustHints {
    fn accepts(self, hints: &ToolAnnotations) -> bool {
        hints.read_only_hint == Some(true)
            || (self == Self::Idempotent && hints.idempotent_hint == Some(true))
    }
}
