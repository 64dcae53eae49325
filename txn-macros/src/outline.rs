//! What the parser saw, in source order, whether or not it made sense. Only an editor asks for this.
//!
//! The syntax tree leaves out a piece that cannot be read, and half-typed code is full of those. So
//! the parser also notes each operand here, and each position where a word of the language belongs.
//! `expand/editor.rs` writes them out.

use std::cell::{Cell, RefCell};

use proc_macro2::{Ident, TokenStream};

use crate::parse::words::Vocabulary;

/// One thing that the parser saw.
pub(crate) enum Mark {
    /// A position for one of these words, and the identifier that stands there, if any.
    Word(&'static Vocabulary, Option<Ident>),
    /// An operand, with its number. It has no tokens if it has yet to be typed.
    Operand(usize, TokenStream),
    /// What follows `as`.
    Type(TokenStream),
    /// A `for`, `when` or `match`.
    Construct(Construct),
}

/// A `for`, `when` or `match`, as the Rust that it stands for.
pub(crate) struct Construct {
    /// The value that a `match` looks at.
    pub subject: Option<TokenStream>,
    /// What goes before each pair of braces, such as `else if flag`, and what was seen in them.
    pub scopes: Vec<(TokenStream, Vec<Mark>)>,
}

/// The marks so far.
#[derive(Default)]
pub(crate) struct Outline {
    marks: RefCell<Vec<Mark>>,
    /// The constructs that are being read, outermost first.
    open: RefCell<Vec<Construct>>,
    operands: Cell<usize>,
}

impl Outline {
    fn in_innermost_scope<T>(&self, change: impl FnOnce(&mut Vec<Mark>) -> T) -> T {
        let mut open = self.open.borrow_mut();
        match open
            .iter_mut()
            .rev()
            .find_map(|open| open.scopes.last_mut())
        {
            Some((_, marks)) => change(marks),
            None => change(&mut self.marks.borrow_mut()),
        }
    }

    pub(crate) fn add(&self, mark: Mark) {
        self.in_innermost_scope(|marks| marks.push(mark));
    }

    /// Adds an operand, and gives its number.
    pub(crate) fn add_operand(&self, tokens: TokenStream) -> usize {
        let number = self.operands.replace(self.operands.get() + 1);
        self.add(Mark::Operand(number, tokens));
        number
    }

    /// Takes back the last operand and the words after it, because they will be read again.
    pub(crate) fn undo_operand(&self) {
        self.in_innermost_scope(|marks| while let Some(Mark::Word(..)) = marks.pop() {});
    }

    /// Starts a construct. Each call needs one of [`close`](Self::close).
    pub(crate) fn open(&self) {
        self.open.borrow_mut().push(Construct {
            subject: None,
            scopes: Vec::new(),
        });
    }

    /// Makes the open construct a `match` on `subject`.
    pub(crate) fn set_subject(&self, subject: TokenStream) {
        if let Some(construct) = self.open.borrow_mut().last_mut() {
            construct.subject = Some(subject);
        }
    }

    /// Starts the open construct's next scope, which `lead` goes before.
    pub(crate) fn enter(&self, lead: TokenStream) {
        if let Some(construct) = self.open.borrow_mut().last_mut() {
            construct.scopes.push((lead, Vec::new()));
        }
    }

    pub(crate) fn close(&self) {
        let closed = self.open.borrow_mut().pop();
        if let Some(construct) = closed {
            self.add(Mark::Construct(construct));
        }
    }

    pub(crate) fn into_marks(self) -> Vec<Mark> {
        self.marks.into_inner()
    }
}
