//! The registry of all indices. The Python package and the common tests also read it.

use serde::{Deserialize, Serialize};

use super::scorer::Scorer;
use crate::context::{ComputationSpec, NoisePolicy, ScoringContext};
use crate::distance::Metric;
use crate::error::{Result, Score, Undefined};

/// The data-independent properties of an index.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct IndexInfo {
    /// The name in Python and in serialized options.
    pub name: &'static str,
    /// The lower bound of the unnormalized value. Normalized values lie in 0..=1.
    pub low: f64,
    /// The upper bound of the unnormalized value, which may be infinite.
    pub high: f64,
    /// Whether a higher unnormalized value is better. A higher normalized value always is.
    pub higher_is_better: bool,
    /// Whether the index scores noise rows instead of dropping them.
    pub scores_noise: bool,
    /// Whether the index uses class centroids, and therefore supports only the Euclidean metric.
    pub needs_centres: bool,
    /// Whether an audit computes the index by default, if it fits the cost budget.
    pub is_routine: bool,
}

macro_rules! registry {
    ($($options:ident $name:literal [$low:expr, $high:expr] $higher_is_better:literal $scores_noise:literal $needs_centres:literal $is_routine:literal)*) => {
        /// An index with its options.
        #[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
        pub enum Index {
            $(
                #[doc = concat!("See [`", stringify!($options), "`](crate::", stringify!($options), ").")]
                #[serde(rename = $name)]
                $options(crate::$options),
            )*
        }

        impl Index {
            /// Returns every index with its default options.
            pub fn all() -> Vec<Self> {
                vec![$(Self::$options(Default::default())),*]
            }

            /// Returns the index's name, range and direction.
            pub fn info(&self) -> &'static IndexInfo {
                match self {
                    $(Self::$options(_) => &IndexInfo {
                        name: $name,
                        low: $low,
                        high: $high,
                        higher_is_better: $higher_is_better,
                        scores_noise: $scores_noise,
                        needs_centres: $needs_centres,
                        is_routine: $is_routine,
                    },)*
                }
            }

            pub(crate) fn scorer(&self) -> &dyn Scorer {
                match self {
                    $(Self::$options(options) => options,)*
                }
            }
        }

        $(impl From<crate::$options> for Index {
            fn from(options: crate::$options) -> Self {
                Self::$options(options)
            }
        })*
    };
}

registry! {
    //                                                        high    scores  needs    is
    // options       name                range                is best noise   centers  routine
    Dcsi             "dcsi"              [0.0, 1.0]           true    false   false    true
    Disco            "disco"             [-1.0, 1.0]          true    true    false    true
    Dbcv             "dbcv"              [-1.0, 1.0]          true    true    false    true
    Dunn             "dunn"              [0.0, f64::INFINITY] true    false   false    true
    CalinskiHarabasz "calinski_harabasz" [0.0, f64::INFINITY] true    false   true     true
    DaviesBouldin    "davies_bouldin"    [0.0, f64::INFINITY] false   false   true     true
    Silhouette       "silhouette"        [-1.0, 1.0]          true    false   false    true
    Cvnn             "cvnn"              [0.0, 1.0]           true    false   false    true
    Dsi              "dsi"               [0.0, 1.0]           true    false   false    true
    N1               "n1"                [0.0, 1.0]           true    false   false    true
    N2               "n2"                [0.0, 1.0]           true    false   false    true
    N3               "n3"                [0.0, 1.0]           true    false   false    true
    Lsc              "lsc"               [0.0, 1.0]           true    false   false    true
    Density          "density"           [0.0, 1.0]           true    false   false    true
    ClsCoef          "cls_coef"          [0.0, 1.0]           true    false   false    true
    Lccv             "lccv"              [-1.0, 1.0]          true    true    false    false
    MmjSc            "mmj_sc"            [-1.0, 1.0]          true    false   false    false
    Cvdd             "cvdd"              [0.0, f64::INFINITY] true    false   false    false
    Cdbw             "cdbw"              [0.0, f64::INFINITY] true    false   true     false
}

impl Index {
    /// Checks that the options are within their bounds. Scoring also runs this check.
    pub fn validate(&self) -> Result<()> {
        self.scorer().validate()
    }

    /// Returns the distance metric that the index uses.
    pub fn metric(&self) -> Metric {
        self.scorer().metric()
    }

    /// Returns whether a higher value is better, under these options.
    pub fn is_higher_better(&self) -> bool {
        self.info().higher_is_better
            || matches!(self, Self::DaviesBouldin(options) if options.normalize)
    }

    pub(crate) fn to_spec(&self) -> ComputationSpec<'_> {
        let info = self.info();
        let noise_policy =
            if info.scores_noise { NoisePolicy::Include } else { NoisePolicy::Exclude };
        ComputationSpec { name: info.name, noise_policy, computation: self.scorer() }
    }

    /// Computes the index on a `context` that was built from [`Self::to_spec`].
    pub(crate) fn compute_score(&self, context: &ScoringContext) -> Result<Score> {
        if context.data.is_empty() {
            return Ok(Err(Undefined::NoRows));
        }
        if context.data.classes.len() < 2 && !self.info().scores_noise {
            return Ok(Err(Undefined::TooFewClasses));
        }
        self.scorer().compute_score(context)
    }
}
