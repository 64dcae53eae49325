//! A plan to one command, and that command's reply.

mod program;

use std::sync::LazyLock;

use redis::Value;
use txn_runtime::__private::Relation;
use txn_runtime::wire::CompareTarget;

use program::Program;

use crate::Error;
use crate::op::{Action, Expiry, Op};
use crate::send::{self, Connection, Script};
use crate::shared::{Body, If, Item, List, Term, mismatch};

/// One script runs every transaction, so the server's script cache does not grow with their shapes.
static INTERPRETER: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("interpreter.lua")));

/// Runs a validated plan. The reply has 1 or 0 for each `if` that ran, and the value of each read.
pub async fn run(body: &Body<Op>, conn: &mut impl Connection) -> Result<Vec<Value>, Error> {
    if let Body::If(conditional) = body
        && let Some((key, set)) = claim(conditional)
    {
        return Ok(
            match set.query_async(conn).await.map_err(|error| send::keyed_error(error, |_| Some(key)))? {
                Value::Nil => vec![Value::Int(1)],
                holder => vec![Value::Int(0), holder],
            },
        );
    }
    let program = Program::of(body);
    match INTERPRETER
        .run(&program.keys, |command| program.arguments(command), conn)
        .await
        .map_err(send::error)?
    {
        Value::Array(parts) => Ok(parts),
        Value::Int(index) => Err(program.key(index).map_or_else(mismatch, send::wrong_type)),
        _ => Err(mismatch()),
    }
}

/// The key and the `SET` for `if k absent => put k = v [ttl d]; else => get k`.
fn claim(conditional: &If<Op>) -> Option<(&[u8], redis::Cmd)> {
    let Term::Compare(test) = &conditional.cond else { return None };
    let (Item::Op(put, false), Item::Op(get, true)) =
        (only(&conditional.then)?, only(&conditional.otherwise)?)
    else {
        return None;
    };
    let (Action::Put(value, expiry), Action::Get) = (&put.action, &get.action) else { return None };
    let tests_absent = test.target == CompareTarget::Version(0) && test.relation == Relation::Eq;
    if !(tests_absent && put.key == test.key && get.key == test.key) {
        return None;
    }
    let mut set = redis::Cmd::with_capacity(7, put.key.len() + value.len() + 32);
    set.arg("SET").arg(&put.key).arg(value).arg("NX").arg("GET");
    // A missing key has no TTL to keep.
    if let Expiry::Millis(millis) = expiry {
        set.arg("PX").arg(millis);
    }
    Some((&put.key, set))
}

fn only(list: &List<Op>) -> Option<Item<'_, Op>> {
    let mut items = list.items();
    items.next().filter(|_| items.next().is_none())
}
