//! Statements that make rustc warn at the user's tokens. The runtime's `build/warnings.rs` has the
//! messages, and says how they come to be printed.

use proc_macro2::{Ident, TokenStream};
use quote::{quote, quote_spanned};

use super::Block;
use crate::audience::Audience;
use crate::errors::Place;
use crate::syntax::Operand;

impl Block {
    /// Warns if the runtime is going to refuse this range for ending in etcd's open end.
    pub(super) fn warn_of_open_end(
        &mut self,
        start: Option<&Operand>,
        end: &Operand,
        inclusive: bool,
    ) {
        // From the lowest key through "\0" is a proper range, which holds that one key.
        let holds_a_key = inclusive && start.is_none_or(Operand::is_zero_byte);
        if end.is_zero_byte() && !holds_a_key {
            self.warn("open_end", TokenStream::new(), end.at);
        }
    }

    /// Warns if `read`, a decoder or a typed span, is of a type that `order by value` sorts wrongly.
    pub(super) fn warn_of_value_order(&mut self, read: &Ident, at: Place) {
        self.warn("value_order", quote!(&#read, 0), at);
    }

    fn warn(&mut self, name: &str, arguments: TokenStream, at: Place) {
        if self.audience == Audience::Editor {
            return;
        }
        let warning = self.bind(self.call(name, arguments));
        // The call that drops the warning has the user's own spans. With the macro's hygiene, rustc
        // would underline the whole of `txn! { … }`.
        let function = quote_spanned!(at.start=> ::core::convert::identity);
        self.statements
            .extend(quote_spanned!(at.end=> #function(#warning);));
    }
}
