//! What an `if` yields.

/// The arm of an `if` that ran, with what it yielded. An `else if` is a `Branch` inside `Else`.
#[must_use = "the condition may have failed; match on `Then` and `Else`, or call `succeeded()`"]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Branch<T, E> {
    /// The condition held.
    Then(T),
    /// It did not.
    Else(E),
}

impl<T, E> Branch<T, E> {
    /// Whether the first condition held.
    #[must_use]
    pub fn succeeded(&self) -> bool {
        matches!(self, Branch::Then(_))
    }

    /// `Then` as `Ok`, and `Else` as `Err`.
    ///
    /// ```
    /// # use txn_runtime::{testing::MemoryKv, *};
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)]
    /// # async fn main() -> Result<(), Error> {
    /// # let client = MemoryKv::new();
    /// let create = txn! { if "/k" absent => put "/k" = 1; else => count "/k" };
    /// assert_eq!(create.commit(&client).await?.into_result(), Ok(()));
    /// # Ok(()) }
    /// ```
    pub fn into_result(self) -> Result<T, E> {
        match self {
            Branch::Then(then) => Ok(then),
            Branch::Else(otherwise) => Err(otherwise),
        }
    }
}
