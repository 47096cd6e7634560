//! The values of `rocprofsys_user_error_t`.

pub const SUCCESS: i32 = 0;
pub const NO_BINDING: i32 = 1;
pub const BAD_VALUE: i32 = 2;
pub const INVALID_CATEGORY: i32 = 3;
pub const INTERNAL: i32 = 4;
