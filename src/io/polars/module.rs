//! The Python module `polars_cvi._native`. Polars loads the same library as its plugin, so the
//! module and the plugin share their state.
//!
//! Structured values are passed as pickles, like the plugin's keyword arguments.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use serde::de::DeserializeOwned;
use serde_pickle::{Error, ErrorCode};

#[pymodule(name = "_native")]
mod native {
    use pyo3::prelude::*;

    use super::{parse_pickle, to_value_error};
    use crate::io::polars::tasks::Task;
    use crate::io::polars::wakeup;
    use crate::{Index, runtime};

    #[pymodule_export]
    #[expect(non_upper_case_globals, reason = "the name is a Python convention")]
    const __version__: &str = env!("CARGO_PKG_VERSION");

    /// Returns a pickled list of each index's metadata and default options.
    #[pyfunction]
    fn registry() -> PyResult<Vec<u8>> {
        let entries: Vec<_> = Index::all().into_iter().map(|index| (index.info(), index)).collect();
        serde_pickle::to_vec(&entries, Default::default()).map_err(to_value_error)
    }

    /// Raises `ValueError` unless the pickled `index` has valid options.
    #[pyfunction]
    fn check_index(index: &[u8]) -> PyResult<()> {
        parse_pickle::<Index>(index)?.validate().map_err(to_value_error)
    }

    /// Raises `ValueError` unless the pickled `task` has valid options.
    #[pyfunction]
    fn check_task(task: &[u8]) -> PyResult<()> {
        parse_pickle::<Task>(task)?.validate().map_err(to_value_error)
    }

    /// Takes ownership of the `descriptor` of a socket to which Python writes pending signals.
    #[pyfunction]
    fn set_wakeup_socket(descriptor: u64) {
        // SAFETY: the only caller passes the result of `socket.detach()`.
        unsafe { wakeup::set_socket(descriptor) }
    }

    /// Returns the completed and total ticks of the earliest call that is still running.
    #[pyfunction]
    fn progress() -> Option<(u64, u64)> {
        runtime::get_progress()
    }
}

fn parse_pickle<T: DeserializeOwned>(pickle: &[u8]) -> PyResult<T> {
    serde_pickle::from_slice(pickle, Default::default()).map_err(|error| match error {
        Error::Syntax(ErrorCode::Structure(message)) => to_value_error(message),
        other => to_value_error(other),
    })
}

fn to_value_error(error: impl ToString) -> PyErr {
    PyValueError::new_err(error.to_string())
}
