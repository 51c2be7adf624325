//! A shared server's one turn, against the cancellation of the call that has it.

use super::*;
use crate::wire::Request;

#[test]
fn a_cancelled_call_keeps_it_until_its_reply() {
    explore(Preemptions(1), &["ok, ok"], || {
        let (rig, token) =
            (Rig::running(&[Manner::Slow], |client| client.max_in_flight(1)), CancelToken::new());
        let options = CallOptions::new().cancel_token(&token);
        let first = actor(rig.task(move |rig| {
            rig.run("first", &options, |attempt| {
                attempt.set_linger(HOUR);
                attempt.request(&Request::new("first"))
            })
        }));
        settle();
        let (second, reply) =
            (rig.begin("second", CallOptions::new()), rig.server.run_next().unwrap());
        alone(|| token.cancel());
        {
            let process = &mut rig.server.ledger().processes[0];
            let is_alone = process.pipe.iter().all(|it| it.method != "second");
            SettledOnce.holds(is_alone, "two calls had the turn");
            process.manner = Manner::Prompt;
            process.pipe.clear();
        }
        alone(|| reply.deliver());
        while rig.server.run_next().inspect(|it| it.deliver()).is_some() {}
        let first =
            first.join().unwrap().map_or_else(|it| format!("{:?}", it.delivery()), |_| "ok".into());
        let outcome = format!("{first}, {}", second());
        rig.finish(outcome)
    });
}
