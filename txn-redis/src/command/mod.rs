//! A plan to one command, and that command's reply.

pub(crate) mod effects;
mod opcodes;
mod program;

use std::sync::LazyLock;

use redis::{RedisWrite, Value};
use txn_core::error::{Error, bad_reply};
use txn_core::plan::{Body, If};

use program::Program;

use crate::compare::{Term, Test};
use crate::failure;
use crate::op::{Action, Expiry, Op};
use crate::send::{Script, SendsOnce};

/// One script runs every transaction, so the server's script cache does not grow with their shapes.
static INTERPRETER: LazyLock<Script> =
    LazyLock::new(|| Script::new(&opcodes::link(include_str!("interpreter.lua"))));

/// Runs a validated plan, and gives the parts of its reply.
pub(crate) async fn run(body: &Body<Op>, mut conn: impl SendsOnce) -> Result<Vec<Value>, Error> {
    let conn = &mut conn;
    if let Body::If(conditional) = body
        && let Some((key, set)) = claim(conditional)
    {
        return match set
            .query_async(conn)
            .await
            .map_err(|error| failure::keyed_error(error, |_| Some(key)))?
        {
            Value::Nil => Ok(vec![Value::Int(1)]),
            holder => Ok(vec![Value::Int(0), holder]),
        };
    }
    let program = Program::of(body);
    let reply = INTERPRETER
        .run(&program.keys, |command| program.arguments(command), conn)
        .await
        .map_err(failure::error)?;
    read(&program, reply)
}

/// Each key of a plan once, in whichever arm it is.
pub(crate) fn keys(body: &Body<Op>) -> impl Iterator<Item = &[u8]> {
    Program::of(body).keys.into_iter()
}

/// A validated plan as one `EVAL`, and the function that reads its reply.
///
/// This is for use inside `MULTI`, where a script that the server has forgotten cannot be sent again.
pub(crate) fn eval(
    body: &Body<Op>,
) -> (redis::Cmd, impl FnOnce(Value) -> Result<Vec<Value>, Error>) {
    let program = Program::of(body);
    let eval = INTERPRETER.eval(&program.keys, |command| program.arguments(command));
    (eval, move |reply| read(&program, reply))
}

/// Reads the interpreter's reply to `program`.
fn read(program: &Program<'_>, reply: Value) -> Result<Vec<Value>, Error> {
    match reply {
        Value::Array(parts) => Ok(parts),
        Value::Int(index) => Err(program
            .key(index)
            .map_or_else(bad_reply, failure::wrong_type)),
        Value::ServerError(reply) => Err(failure::error(reply.into())),
        _ => Err(bad_reply()),
    }
}

/// The key and the `SET` for `if k absent => put k = v [ttl d]; else => get k`.
fn claim(conditional: &If<Op>) -> Option<(&[u8], redis::Cmd)> {
    let Term::Compare(test) = &conditional.cond else {
        return None;
    };
    let If {
        then, otherwise, ..
    } = conditional;
    let ([put], [], [get], [_]) = (&*then.ops, &*then.notes, &*otherwise.ops, &*otherwise.notes)
    else {
        return None;
    };
    // A `get` always yields, so that is the one note.
    let (Action::Put(value, expiry), Action::Get) = (&put.action, &get.action) else {
        return None;
    };
    let tests_absent = test.test == Test::Absent;
    if !(tests_absent && put.key == test.key && get.key == test.key) {
        return None;
    }
    let mut set = redis::Cmd::with_capacity(7, put.key.len() + value.len() + 32);
    for word in [b"SET".as_slice(), &put.key, value, b"NX", b"GET"] {
        set.write_arg(word);
    }
    // A missing key has no TTL to keep.
    if let Expiry::Millis(millis) = expiry {
        set.arg("PX").arg(millis);
    }
    Some((&put.key, set))
}
