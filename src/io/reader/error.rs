//! The error type of the interfaces.

/// An error of the reader, the core, Arrow or Polars. Only the core's errors are ever downcast.
pub type InputError = Box<dyn std::error::Error + Send + Sync>;

pub type Result<T> = std::result::Result<T, InputError>;
