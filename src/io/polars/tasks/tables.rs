//! Tasks that return the components of one index as a table.

use polars_core::prelude::Series;

use crate::indices::{Dbcv, Dcsi, DcsiPair, Index};
use crate::io::polars::call::PluginCall;
use crate::io::polars::index_spec::ClassOptions;
use crate::io::polars::labels::LabelColumn;
use crate::io::polars::output::{
    build_struct, check_output_allocation, collect_f64, collect_u32, count_rows, split_by_group,
};
use crate::io::reader::Result;

pub fn compute_dcsi_pairs(
    call: &PluginCall,
    dcsi: &Dcsi,
    by_class: &ClassOptions,
) -> Result<Series> {
    let labels = call.get_labels()?;
    let dcsi = by_class.apply_to(dcsi, labels)?;
    call.reject_dense_noise(labels, call.noise, dcsi.metric)?;
    let groups = call.map_labeled(dcsi.metric, |data| data.dcsi_pairs(&dcsi))?;
    build_dcsi_table(labels, &groups)
}

pub fn build_dcsi_table(labels: &LabelColumn, groups: &[Vec<DcsiPair>]) -> Result<Series> {
    const FIELD_COUNT: usize = 8;
    check_output_allocation(count_rows(groups), FIELD_COUNT)?;
    let iter_pairs = || groups.iter().flatten();
    let fields: [_; FIELD_COUNT] = [
        labels.decode("label_a", iter_pairs().map(|pair| Some(pair.classes[0])))?,
        labels.decode("label_b", iter_pairs().map(|pair| Some(pair.classes[1])))?,
        collect_f64("dcsi", iter_pairs().map(|pair| pair.dcsi)),
        collect_f64("separation", iter_pairs().map(|pair| pair.separation)),
        collect_f64("connectedness_a", iter_pairs().map(|pair| pair.connectedness[0])),
        collect_f64("connectedness_b", iter_pairs().map(|pair| pair.connectedness[1])),
        collect_u32("row_a", iter_pairs().map(|pair| Some(pair.rows?[0]))),
        collect_u32("row_b", iter_pairs().map(|pair| Some(pair.rows?[1]))),
    ];
    split_by_group(groups, build_struct(&fields)?)
}

pub fn compute_dbcv_clusters(call: &PluginCall, dbcv: &Dbcv) -> Result<Series> {
    let metric = Index::from(dbcv.clone()).metric();
    let groups = call.map_labeled(metric, |data| data.dbcv_clusters(dbcv))?;
    let iter_clusters = || groups.iter().flatten();
    let table = build_struct(&[
        call.get_labels()?.decode("label", iter_clusters().map(|cluster| Some(cluster.class)))?,
        collect_u32("size", iter_clusters().map(|cluster| Some(cluster.size as u32))),
        collect_f64("validity", iter_clusters().map(|cluster| cluster.validity)),
        collect_f64("sparseness", iter_clusters().map(|cluster| cluster.sparseness)),
        collect_f64("separation", iter_clusters().map(|cluster| cluster.separation)),
    ])?;
    split_by_group(&groups, table)
}
