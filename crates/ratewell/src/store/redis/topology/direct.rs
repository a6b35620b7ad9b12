//! Runs a script on the node that has a shard, ahead of that node's queue. It is for calls that are
//! safe to repeat, whose callers try again after any error.

use std::sync::atomic::Ordering::Relaxed;

use redis::{Cmd, Value};

use super::routes::Topology;
use crate::error::Error;
use crate::store::redis::keys::KeyShard;
use crate::store::redis::node::Node;
use crate::store::redis::node::connection::within;
use crate::store::redis::node::error_reply::redirect;
use crate::store::redis::node::refusal::refusal;
use crate::store::redis::request::Redirect;
use crate::store::redis::script::Script;

const MOST_TRIES: usize = 4;

/// With no `shard`, the keys are under the common tag. `add_arguments` starts at their count.
pub(crate) async fn run_script(
    topology: &Topology,
    shard: Option<KeyShard>,
    script: &Script,
    add_arguments: impl Fn(&mut Cmd),
) -> Result<Value, Error> {
    let mut node = topology.node(shard.unwrap_or(0))?;
    let (mut with_source, mut asking, mut tries) = (false, false, 0);
    loop {
        let mut command = script.command(with_source);
        add_arguments(&mut command);
        let error = match send(topology, &node, command, asking).await? {
            Value::ServerError(error) => error,
            reply => return Ok(reply),
        };
        tries += 1;
        match redirect(node.address(), &error) {
            _ if tries == MOST_TRIES => return Err(refusal(node.address(), &error)),
            Some(Redirect::Moved(owner)) => {
                topology.settings.by_slot.store(true, Relaxed);
                (node, asking) = (topology.redirect(&owner, shard)?, false);
            }
            Some(Redirect::Ask(importer)) => {
                (node, asking) = (topology.redirect(&importer, None)?, true)
            }
            None if error.code() == "NOSCRIPT" => with_source = true,
            Some(Redirect::NotServing) => {
                if let Some(Ok(connection)) = node.breaker().current() {
                    node.breaker().reconnect(&connection);
                }
            }
            _ => return Err(refusal(node.address(), &error)),
        }
    }
}

/// A node that does not answer is down, just as it would be for a batch.
async fn send(
    topology: &Topology,
    node: &Node,
    command: Cmd,
    asking: bool,
) -> Result<Value, Error> {
    let (timeout, breaker) = (topology.settings.timeout, node.breaker());
    let mut connection = breaker.open_connection(timeout).await?;
    let mut commands = redis::pipe();
    if asking {
        commands.cmd("ASKING");
    }
    commands.add_command(command);
    let replies = within(timeout, node.address(), connection.send_all(&commands)).await;
    let mut replies = replies.inspect_err(|error| breaker.report(&connection, error))?;
    Ok(replies.pop().unwrap_or(Value::Nil))
}
