//! Upstream's C functions, with its layouts and under both of its prefixes.

mod annotation;
mod dl;
mod status;
mod user;

pub use user::bind_callbacks;

/// Defines each function, and exports it as `rocprofsys_NAME` and `omnitrace_NAME`. Its body may
/// take it that each pointer is null or valid.
macro_rules! exports {
    ($(fn $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)? $body:block)*) => {$(
        #[unsafe(export_name = concat!("rocprofsys_", stringify!($name)))]
        pub unsafe extern "C" fn $name($($argument: $type),*) $(-> $result)? $body

        const _: () = {
            #[unsafe(export_name = concat!("omnitrace_", stringify!($name)))]
            unsafe extern "C" fn older($($argument: $type),*) $(-> $result)? {
                // SAFETY: it has the same conditions.
                unsafe { $name($($argument),*) }
            }
        };
    )*};
}
use exports;
