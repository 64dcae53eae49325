//! `if`, and lists of ops.

use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, quote};

use super::Block;
use crate::syntax::{Body, Op, OpKind};

impl Block {
    /// Binds the operands of `body`, and returns the expression of its `Txn`.
    pub(super) fn body(&mut self, body: &Body) -> TokenStream {
        match body {
            Body::Ops(ops) => self.list(ops),
            Body::If(conditional) => self.flat_if(conditional).unwrap_or_else(|| {
                let cond = self.cond(&conditional.cond);
                let then = self.list(&conditional.then);
                let otherwise = self.body(&conditional.otherwise);
                self.call("branch", quote!(#cond, #then, #otherwise))
            }),
        }
    }

    /// How many ops the source shows that a list has.
    pub(super) fn capacity(ops: &[Op]) -> usize {
        let is_access = |op: &&Op| matches!(op.kind, OpKind::Access(_));
        ops.iter().filter(is_access).count()
    }

    fn list(&mut self, ops: &[Op]) -> TokenStream {
        if ops.is_empty() {
            return self.call("nothing", TokenStream::new());
        }
        let list = self.call("list", Block::capacity(ops).into_token_stream());
        let list = self.bind_mut(list).into_token_stream();
        match self.ops(&list, ops).as_slice() {
            [] => quote!(#list.silent()),
            [only] => quote!(#list.yielding(#only)),
            several => {
                let tuple = self.call("tuple", quote!((#(#several),*)));
                quote!(#list.yielding(#tuple))
            }
        }
    }

    /// Adds `ops` to `list`, and returns the locals that stand for what they yield.
    pub(super) fn ops(&mut self, list: &TokenStream, ops: &[Op]) -> Vec<Ident> {
        let mut yields = Vec::new();
        for op in ops {
            let statement = self.op(list, op);
            if op.yields() {
                yields.push(self.bind(statement));
            } else {
                self.statements.extend(quote!(#statement;));
            }
        }
        yields
    }

    /// An expression that adds `op` to `list`. If the op yields, its value stands for the output.
    fn op(&mut self, list: &TokenStream, op: &Op) -> TokenStream {
        let txn = match &op.kind {
            OpKind::Access(access) => return self.access(list, access),
            OpKind::Revision => return quote!(#list.revision()),
            OpKind::Run(txn) => {
                let txn = self.bind(self.call_at("fragment", self.moved(txn), txn.at));
                quote!(#txn)
            }
            OpKind::Block(body) => self.body(body),
            OpKind::Local(local) if op.yields() => self.yielding_local(local),
            OpKind::Local(local) => return self.silent_local(list, local),
        };
        quote!(#list.run(#txn))
    }
}
