//! The tuples that a list of ops can yield.

/// Calls `$each!` with the type parameters of each tuple that a list can yield.
#[doc(hidden)]
#[macro_export]
macro_rules! __for_each_tuple {
    ($each:ident) => {
        $crate::__for_each_tuple!($each: A B C D E F G H I J K L M N O P);
    };
    ($each:ident: $last:ident) => {};
    ($each:ident: $first:ident $($rest:ident)+) => {
        $each!($first $($rest)+);
        $crate::__for_each_tuple!($each: $($rest)+);
    };
}
