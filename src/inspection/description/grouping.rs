//! The rows of each class.

use crate::data::{LabelEncoder, MISSING, NOISE, RowIndex};

/// The rows of a labeling by class. A *group* is a class index, or the class count for noise.
pub(super) struct Grouping<'r> {
    pub labels: &'r [u32],
    pub encoder: LabelEncoder,
    /// The rows whose label is not [`MISSING`].
    pub scored_rows: Vec<RowIndex>,
    pub class_rows: Vec<Vec<RowIndex>>,
    /// The group of each row. A row whose label is [`MISSING`] counts as noise here.
    pub groups: Vec<u32>,
}

impl<'r> Grouping<'r> {
    pub fn new(labels: &'r [u32]) -> Self {
        let encoder = LabelEncoder::new(labels.iter().copied());
        let class_count = encoder.codes.len();
        let to_group = |&label: &u32| encoder.encode_label(label).min(class_count as u32);
        let groups: Vec<u32> = labels.iter().map(to_group).collect();
        let mut class_rows = vec![Vec::new(); class_count];
        let mut scored_rows = Vec::with_capacity(labels.len());
        for (row, &label) in (0..).zip(labels).filter(|&(_, &label)| label != MISSING) {
            scored_rows.push(row);
            if label != NOISE {
                class_rows[groups[row as usize] as usize].push(row);
            }
        }
        Self { labels, encoder, scored_rows, class_rows, groups }
    }

    #[inline]
    pub fn get_group(&self, row: RowIndex) -> usize {
        self.groups[row as usize] as usize
    }
}
