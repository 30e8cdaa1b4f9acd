//! Indexing maps that are linear in their loops.

use convoy_ir::{Attribute, Context};
use itertools::Itertools;

/// An index into one dimension: `offset` plus each loop times its coefficient.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Index {
    pub terms: Vec<(usize, i64)>,
    pub offset: i64,
}

impl Index {
    /// The index that is just a loop.
    pub fn of(along: usize) -> Self {
        Self { terms: vec![(along, 1)], offset: 0 }
    }

    /// The index of a window's tap.
    pub fn window(output: usize, stride: usize, tap: usize, dilation: usize) -> Self {
        Self { terms: vec![(output, stride as i64), (tap, dilation as i64)], offset: 0 }
    }

    /// The loop that it is, if it is no more.
    pub fn plain(&self) -> Option<usize> {
        match self.terms[..] {
            [(along, 1)] if self.offset == 0 => Some(along),
            _ => None,
        }
    }

    /// Reads the indices of a map as MLIR prints it, such as `affine_map<(d0, d1) -> (d0 * 2 + d1, -d0 + 3)>`.
    pub fn read_map(map: Attribute) -> Option<Vec<Self>> {
        let text = map.to_string();
        let indices = text.split_once("-> (")?.1.strip_suffix(")>")?;
        indices.split(", ").filter(|index| !index.is_empty()).map(Self::read).collect()
    }

    fn read(text: &str) -> Option<Self> {
        let mut index = Self { terms: Vec::new(), offset: 0 };
        for term in text.replace(" - ", " + -").split(" + ") {
            let (sign, magnitude) = term.strip_prefix('-').map_or((1, term), |rest| (-1, rest));
            // Numbers this small leave the arithmetic on them far from overflow.
            let number = |digits: &str| digits.parse::<i32>().ok().map(|number| sign * i64::from(number));
            match magnitude.strip_prefix('d').map(|rest| rest.split_once(" * ").unwrap_or((rest, "1"))) {
                Some((along, coefficient)) => index.terms.push((along.parse().ok()?, number(coefficient)?)),
                None => index.offset += number(magnitude)?,
            }
        }
        Some(index)
    }

    /// The map from this many loops to these indices.
    pub fn write_map<'c>(context: Context<'c>, loops: usize, indices: &[Self]) -> Attribute<'c> {
        let mut indices = indices.iter().map(|index| {
            let terms = index.terms.iter().map(|(along, coefficient)| format!("d{along} * {coefficient} + "));
            format!("{}{}", terms.format(""), index.offset)
        });
        let loops = (0..loops).map(|along| format!("d{along}")).join(", ");
        context.parse_attribute(&format!("affine_map<({loops}) -> ({})>", indices.join(", ")))
    }
}
