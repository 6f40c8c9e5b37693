//! The four symbols of version 0.1 of Polars' plugin ABI.
//!
//! The `pyo3-polars` crate could generate them, but it depends on Polars' query engine, and its
//! import of the inputs is slower than [`import_series`] and can panic.

use std::cell::RefCell;
use std::ffi::{CString, c_char, c_void};
use std::panic::{self, AssertUnwindSafe, catch_unwind};
use std::slice::from_raw_parts;
use std::sync::Once;

use polars_arrow::ffi::{self, ArrowSchema};
use polars_core::prelude::{CompatLevel, Field, Series};
use polars_ffi::version_0::{SeriesExport, export_series};

use super::import::{import_field, import_series};
use super::request::Request;
use super::{sigint, wakeup};
use crate::io::reader::Result;
use crate::runtime;

/// The major and minor version of the ABI that the signatures in this module follow.
const ABI_VERSION: (u16, u16) = (0, 1);

const _: () = assert!(matches!(polars_ffi::get_version(), ABI_VERSION));

thread_local! {
    /// The message of this thread's last failed call.
    static LAST_ERROR: RefCell<CString> = RefCell::default();
}

/// Returns the major version in the high 16 bits and the minor version in the low 16 bits.
///
/// Polars calls this function when it loads the library.
#[unsafe(no_mangle)]
extern "C" fn _polars_plugin_get_version() -> u32 {
    install_panic_hook();
    let (major, minor) = ABI_VERSION;
    u32::from(major) << 16 | u32::from(minor)
}

/// Returns this thread's last error message, which remains valid until its next failed call.
///
/// Polars calls this function, and copies the message, when a call leaves its output empty.
#[unsafe(no_mangle)]
extern "C" fn _polars_plugin_get_last_error_message() -> *const c_char {
    LAST_ERROR.with_borrow(|message| message.as_ptr())
}

/// Runs the request in `kwargs` on `inputs`, and writes the result to `output`.
///
/// # Safety
///
/// The arguments must follow the plugin ABI, which transfers ownership of the inputs.
#[unsafe(no_mangle)]
unsafe extern "C" fn _polars_plugin_evaluate(
    inputs: *const SeriesExport,
    input_count: usize,
    kwargs: *const u8,
    kwargs_length: usize,
    output: *mut SeriesExport,
    _context: *const c_void,
) {
    record_errors(|| {
        // SAFETY: each input is read once. All are read even after an error, to release them all.
        let inputs = Vec::from_fn(input_count, |i| unsafe { import_series(inputs.add(i).read()) });
        let inputs = inputs.into_iter().collect::<Result<Vec<_>>>()?;
        // SAFETY: these bytes are valid for the duration of the call.
        let request = Request::parse(unsafe { from_raw_parts(kwargs, kwargs_length) })?;
        let result = export_series(&run_interruptible(&request, &inputs)?);
        // SAFETY: `output` points to an empty export, which needs no release.
        unsafe { output.write(result) };
        Ok(())
    });
}

/// Writes the field of the result to `output`.
///
/// The field comes from running the request on zero groups, so it cannot differ from that of the
/// real result. That costs too little to use the thread pool.
///
/// # Safety
///
/// The arguments must follow the plugin ABI.
#[unsafe(no_mangle)]
unsafe extern "C" fn _polars_plugin_field_evaluate(
    fields: *const ArrowSchema,
    field_count: usize,
    output: *mut ArrowSchema,
    kwargs: *const u8,
    kwargs_length: usize,
) {
    record_errors(|| {
        // SAFETY: both slices are valid for the duration of the call.
        let (fields, kwargs) =
            unsafe { (from_raw_parts(fields, field_count), from_raw_parts(kwargs, kwargs_length)) };
        let build_empty_series = |schema| {
            // SAFETY: Polars exported `schema`.
            let field = Field::from(&unsafe { import_field(schema) }?);
            Ok(Series::new_empty(field.name, &field.dtype))
        };
        let inputs = fields.iter().map(build_empty_series).collect::<Result<Vec<_>>>()?;
        let result = Request::parse(kwargs)?.run(&inputs)?;
        let field = ffi::export_field_to_c(&result.field().to_arrow(CompatLevel::newest()));
        // SAFETY: `output` points to an empty schema, which needs no release.
        unsafe { output.write(field) };
        Ok(())
    });
}

/// Runs `request` on the thread pool, and cancels it on Ctrl-C.
fn run_interruptible(request: &Request, inputs: &[Series]) -> Result<Series> {
    let _sigint_guard = sigint::install_sigint_handler();
    runtime::run_polling(|| Ok(request.run(inputs)), wakeup::start_polling())?
}

/// Runs `task`, and stores the message of its error or panic in [`LAST_ERROR`].
fn record_errors(task: impl FnOnce() -> Result<()>) {
    let message = match catch_unwind(AssertUnwindSafe(task)) {
        Ok(Ok(())) => return,
        Ok(Err(error)) => error.to_string(),
        Err(payload) => {
            let formatted = payload.downcast_ref::<String>().map(String::as_str);
            let cause = formatted.or(payload.downcast_ref().copied()).unwrap_or("a panic");
            format!("this is a bug in polars-cvi: {cause}")
        }
    };
    // The message may quote a label or a column name that contains NUL.
    LAST_ERROR.set(CString::new(message.replace('\0', "\\0")).expect("every NUL is escaped"));
}

/// Prints panics only if `POLARS_VERBOSE=1`, since [`record_errors`] already reports them.
///
/// The library has its own copy of the standard library, so the hook does not affect Polars.
fn install_panic_hook() {
    static INSTALLATION: Once = Once::new();
    INSTALLATION.call_once(|| {
        let default_hook = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if std::env::var_os("POLARS_VERBOSE").is_some_and(|value| value == "1") {
                default_hook(info);
            }
        }));
    });
}
