//! Conditions.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};

use super::{Block, word};
use crate::syntax::{Compare, Cond, Field, Form, Local, Relation, Test};

impl Block {
    /// Binds the operands of `cond`, and returns an expression that has no effects of its own.
    pub(super) fn cond(&mut self, cond: &Cond) -> TokenStream {
        match cond {
            Cond::Compare(compare) => self.compare(compare),
            Cond::Rust(operand) => self.convert("term", operand).into_token_stream(),
            Cond::Not(inner) => {
                let inner = self.cond(inner);
                self.call("not", inner)
            }
            Cond::All(parts) => self.junction("all", parts),
            Cond::Any(parts) => self.junction("any", parts),
            Cond::Local(local) => self.local_cond(local),
            Cond::Unreadable => self.junction("all", &[]),
        }
    }

    /// The runtime's name for a comparison operator.
    pub(super) fn relation(&self, relation: Relation) -> TokenStream {
        let name = word(match relation {
            Relation::Eq => "Eq",
            Relation::Ne => "Ne",
            Relation::Lt => "Lt",
            Relation::Le => "Le",
            Relation::Gt => "Gt",
            Relation::Ge => "Ge",
        });
        let relation = self.item("Relation");
        quote!(#relation::#name)
    }

    fn junction(&mut self, name: &str, parts: &[Cond]) -> TokenStream {
        let parts: Vec<TokenStream> = parts.iter().map(|part| self.cond(part)).collect();
        self.call(name, quote!([#(#parts),*]))
    }

    pub(super) fn compare(&mut self, compare: &Compare) -> TokenStream {
        let target = self.target(
            &compare.target,
            matches!(compare.test, Test::Field(Field::Value, ..)),
        );
        self.require_unfiltered(&compare.target, &target);
        let (field, relation, operand) = match &compare.test {
            Test::Absent => return quote!(#target.absent()),
            Test::Exists => return quote!(#target.exists()),
            Test::UnchangedSince(seen) if matches!(seen.form, Form::None) => {
                (Field::ModRev, Relation::Eq, quote!(0))
            }
            Test::UnchangedSince(seen) => (
                Field::ModRev,
                Relation::Eq,
                self.convert("seen", seen).into_token_stream(),
            ),
            Test::Field(field, relation, operand) => {
                let operand = match field {
                    Field::Value if relation.orders() => {
                        self.value("ordered", &target, operand).into_token_stream()
                    }
                    Field::Value => self.value("compared", &target, operand).into_token_stream(),
                    Field::Version => self.convert("version", operand).into_token_stream(),
                    Field::ModRev | Field::CreateRev => {
                        self.convert("revision", operand).into_token_stream()
                    }
                    Field::Lease => self.lease(operand),
                };
                (*field, *relation, operand)
            }
        };
        let relation = self.relation(relation);
        if field == Field::Value {
            return quote!(#target.value(#relation, #operand));
        }
        // Only etcd has the other fields, so they are not methods of the shared target.
        let function = format!("compare_{}", field.word());
        self.call(&function, quote!(#target, #relation, #operand))
    }

    fn local_cond(&mut self, local: &Local<Cond>) -> TokenStream {
        let terms = self.item("Terms");
        let terms = self.bind_mut(quote!(#terms::default()));
        let statement = self.control(local, |block, body, _| {
            let term = block.cond(body);
            quote!(#terms.push(#term);)
        });
        self.statements.extend(statement);
        quote!(#terms.all())
    }
}
