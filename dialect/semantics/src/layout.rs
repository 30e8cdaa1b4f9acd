//! The order of a convolution's dimensions.

use crate::Role;
use anyhow::{Result, anyhow};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

/// Where each logical dimension lies in a tensor.
///
/// The logical order is batch, channel, spatial dimensions for the input and the output, and filter, channel,
/// spatial dimensions for the filter: `nchw` and `kcrs`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct DimOrder(pub Vec<usize>);

impl DimOrder {
    /// `nchw` or `kcrs`, for this many spatial dimensions.
    pub fn channels_first(spatial: usize) -> Self {
        Self((0..spatial + 2).collect())
    }

    /// `nhwc` or `krsc`, for this many spatial dimensions.
    pub fn channels_last(spatial: usize) -> Self {
        Self([0, spatial + 1].into_iter().chain(1..=spatial).collect())
    }

    /// The position of the batch dimension, or of a filter's `k`.
    pub fn outer(&self) -> usize {
        self.0[0]
    }

    /// The position of the channel dimension.
    pub fn channel(&self) -> usize {
        self.0[1]
    }

    /// The positions of the spatial dimensions.
    pub fn spatial(&self) -> &[usize] {
        &self.0[2..]
    }

    /// Reorders per-dimension values from the tensor's order to the logical one.
    pub fn to_logical<T: Clone>(&self, physical: &[T]) -> Vec<T> {
        crate::permute(physical, &self.0)
    }

    /// Reorders per-dimension values from the logical order to the tensor's.
    pub fn to_physical<T: Clone>(&self, logical: &[T]) -> Vec<T> {
        (0..self.0.len()).sorted_by_key(|&dim| self.0[dim]).map(|dim| logical[dim].clone()).collect()
    }

    /// The permutation of the `conv.transpose` that takes a tensor from this order to `other`.
    pub fn transpose_to(&self, other: &Self) -> Vec<usize> {
        other.to_physical(&self.0)
    }

    fn letters(role: Role, rank: usize) -> Option<&'static str> {
        let by_rank = match role {
            Role::Filter => ["kcs", "kcrs", "kctrs"],
            Role::Input | Role::Output => ["ncw", "nchw", "ncdhw"],
        };
        by_rank.get(rank.checked_sub(3)?).copied()
    }

    /// Reads a name such as `nhwc` or `krsc`.
    pub fn parse(name: &str, role: Role) -> Result<Self> {
        let letters = Self::letters(role, name.len());
        let positions = letters.and_then(|letters| letters.chars().map(|letter| name.find(letter)).collect());
        positions.map(Self).ok_or_else(|| {
            let known = (3..=5).filter_map(|rank| Self::letters(role, rank)).join(", ");
            anyhow!("the {role} layout '{name}' is not an order of the letters of one of {known}")
        })
    }

    /// The name that [`Self::parse`] reads.
    pub fn name(&self, role: Role) -> String {
        let letters = Self::letters(role, self.0.len()).unwrap_or_default().chars().collect_vec();
        self.to_physical(&letters).into_iter().collect()
    }

    pub(crate) fn orders(&self, rank: usize) -> bool {
        self.0.iter().copied().sorted().eq(0..rank)
    }
}

/// The dimension orders of a convolution's three tensors.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Layout {
    pub input: DimOrder,
    pub filter: DimOrder,
    pub output: DimOrder,
}

impl Layout {
    /// `nchw, kcrs -> nchw`, for this many spatial dimensions.
    pub fn channels_first(spatial: usize) -> Self {
        Self::uniform(DimOrder::channels_first(spatial))
    }

    /// `nhwc, krsc -> nhwc`, for this many spatial dimensions.
    pub fn channels_last(spatial: usize) -> Self {
        Self::uniform(DimOrder::channels_last(spatial))
    }

    fn uniform(order: DimOrder) -> Self {
        Self { input: order.clone(), filter: order.clone(), output: order }
    }

    /// The order of one of the tensors.
    pub fn of(&self, role: Role) -> &DimOrder {
        match role {
            Role::Input => &self.input,
            Role::Filter => &self.filter,
            Role::Output => &self.output,
        }
    }
}

impl std::fmt::Display for Layout {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let [input, filter, output] = Role::ALL.map(|role| self.of(role).name(role));
        write!(f, "{input}, {filter} -> {output}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_round_trip() {
        assert_eq!(DimOrder::parse("nhwc", Role::Input).unwrap(), DimOrder::channels_last(2));
        assert_eq!(DimOrder::parse("rtsck", Role::Filter).unwrap().name(Role::Filter), "rtsck");
        assert!(DimOrder::parse("nhhc", Role::Input).is_err());
        assert!(DimOrder::parse("nhwc", Role::Filter).is_err());
    }

    #[test]
    fn transpose_takes_one_order_to_the_other() {
        assert_eq!(DimOrder::channels_first(2).transpose_to(&DimOrder::channels_last(2)), [0, 2, 3, 1]);
        assert_eq!(DimOrder::channels_last(2).transpose_to(&DimOrder::channels_first(2)), [0, 3, 1, 2]);
    }
}
