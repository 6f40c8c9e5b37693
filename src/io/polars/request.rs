//! The request that Python passes in the plugin's keyword arguments.
//!
//! The Serde names of every type that a [`Request`] contains are the keys of Python's dictionaries.

use polars_core::prelude::Series;
use serde::Deserialize;
use serde_pickle::Value;

use super::call::PluginCall;
use super::labels::NoiseRule;
use super::roles::{Inputs, Role};
use super::tasks::Task;
use crate::io::reader::{Result, Standardize};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Request {
    task: Task,
    /// The role of each argument.
    roles: Vec<Role>,
    /// An [`IndexSpec`](super::index_spec::IndexSpec) overrides this rule for its own score.
    noise: NoiseRule,
    standardize: Standardize,
}

impl Request {
    /// Parses `kwargs`, a pickled dictionary whose `request` entry is itself a pickle.
    pub fn parse(kwargs: &[u8]) -> Result<Self> {
        /// The other entries only prevent Polars from merging distinct calls.
        #[derive(Deserialize)]
        struct Kwargs {
            request: Value,
        }
        match serde_pickle::from_slice::<Kwargs>(kwargs, Default::default())?.request {
            Value::Bytes(pickle) => Ok(serde_pickle::from_slice(&pickle, Default::default())?),
            _ => Err("the keyword argument `request` must be a pickle in a bytes object".into()),
        }
    }

    /// Runs the task on the imploded `inputs`, and returns one value for each group.
    pub fn run(&self, inputs: &[Series]) -> Result<Series> {
        let inputs = Inputs::from_roles(inputs, &self.roles)?;
        let views = inputs.to_views();
        self.task.run(&PluginCall::new(&views, &self.noise, self.standardize)?)
    }
}
