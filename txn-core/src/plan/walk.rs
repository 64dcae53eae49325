//! Visits everything in a plan, however deep.

use super::body::{Body, If, List, Note, Plan, PlanOp};

impl<O: PlanOp> Plan<O> {
    /// The body, or the first error met while building it. Overlaps have not been looked for.
    pub fn body(&self) -> Result<&Body<O>, &crate::error::Error> {
        self.body.as_ref()
    }

    /// Whether any op has a tag.
    #[inline]
    pub fn has_tags(&self) -> bool {
        match &self.body {
            Ok(Body::List(list)) => list.has_tags(),
            Ok(Body::If(conditional)) => {
                conditional.then.has_tags() || conditional.otherwise.has_tags()
            }
            Err(_) => false,
        }
    }

    /// Calls `on_compare` with each compare, and `on_op` with each op and its tag, in source order.
    pub fn walk(
        &mut self,
        on_compare: &mut impl FnMut(&mut O::Compare),
        on_op: &mut impl FnMut(&mut O, Option<&mut O::Tag>),
    ) {
        match &mut self.body {
            Ok(Body::List(list)) => list.walk(on_compare, on_op),
            Ok(Body::If(conditional)) => conditional.walk(on_compare, on_op),
            Err(_) => {}
        }
    }
}

impl<O: PlanOp> If<O> {
    fn walk(
        &mut self,
        on_compare: &mut impl FnMut(&mut O::Compare),
        on_op: &mut impl FnMut(&mut O, Option<&mut O::Tag>),
    ) {
        self.cond.for_each_compare(on_compare);
        self.then.walk(on_compare, on_op);
        self.otherwise.walk(on_compare, on_op);
    }
}

impl<O: PlanOp> List<O> {
    fn has_tags(&self) -> bool {
        self.notes.iter().any(|(_, note)| match note {
            Note::Tag(_) => true,
            Note::If(conditional) => {
                conditional.then.has_tags() || conditional.otherwise.has_tags()
            }
            _ => false,
        })
    }

    fn walk(
        &mut self,
        on_compare: &mut impl FnMut(&mut O::Compare),
        on_op: &mut impl FnMut(&mut O, Option<&mut O::Tag>),
    ) {
        let mut notes = self.notes.iter_mut().peekable();
        for index in 0..=self.ops.len() {
            let mut tag = None;
            while let Some((_, note)) = notes.next_if(|(at, _)| *at == index) {
                match note {
                    Note::Tag(found) => tag = Some(found),
                    Note::If(conditional) => {
                        tag = None;
                        conditional.walk(on_compare, on_op);
                    }
                    _ => {}
                }
            }
            if let Some(op) = self.ops.get_mut(index) {
                on_op(op, tag);
            }
        }
    }
}
