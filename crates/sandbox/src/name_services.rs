//! Keeps a static binary from loading the system's libraries to look up a name.

/// In a static binary, makes glibc use only the name services that are built into it. Any other is a library that
/// was made for the system's own glibc, and can crash this one. Call it before the first lookup.
#[allow(unsafe_code)]
pub fn use_built_in_name_services() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    if cfg!(target_feature = "crt-static") {
        use std::ffi::{c_char, c_int};
        unsafe extern "C" {
            fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
        }
        for (database, services) in [(c"hosts", c"files dns"), (c"passwd", c"files"), (c"services", c"files")]
        {
            // SAFETY: both arguments are C strings that last as long as the program.
            unsafe { __nss_configure_lookup(database.as_ptr(), services.as_ptr()) };
        }
    }
}
