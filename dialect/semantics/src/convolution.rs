//! A convolution, or one of its two gradients, as a whole problem.

use crate::{Axis, ElementType, Layout, Map, TensorType};
use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::fmt;

/// One of the three tensors of a forward convolution. A gradient has the role of what it is the gradient of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
#[allow(missing_docs)]
pub enum Role {
    Input,
    Filter,
    Output,
}

impl Role {
    /// The roles in the order that a layout names them.
    pub const ALL: [Self; 3] = [Self::Input, Self::Filter, Self::Output];
}

/// Which of the three tensors is computed from the other two.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[allow(missing_docs)]
pub enum Direction {
    Forward,
    BackwardInput,
    BackwardFilter,
}

impl Direction {
    /// The roles of the first operand, the second operand and the result.
    pub fn roles(self) -> [Role; 3] {
        match self {
            Self::Forward => [Role::Input, Role::Filter, Role::Output],
            Self::BackwardInput => [Role::Output, Role::Filter, Role::Input],
            Self::BackwardFilter => [Role::Input, Role::Output, Role::Filter],
        }
    }
}

/// Sizes, window, types and epilogue. In every direction they describe the forward convolution.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Convolution {
    /// What is computed.
    pub direction: Direction,
    /// The element type of the first operand, and as a rule of the second.
    pub element: ElementType,
    /// The second operand's type where it is another, which only 8-bit floats allow.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub second_element: Option<ElementType>,
    /// The type that sums are rounded to, before the epilogue.
    pub sums: ElementType,
    /// `n`.
    pub batch: usize,
    /// `c`: the input's channels, over all groups.
    pub channels: usize,
    /// `k`: the output's channels, over all groups.
    pub filters: usize,
    /// Channels and filters fall into this many equal runs, and only matching runs meet.
    pub groups: usize,
    /// The window along each spatial dimension, outermost first.
    pub axes: Vec<Axis>,
    /// The order of each tensor's dimensions.
    pub layout: Layout,
    /// Elementwise work on the sums. They are the formula's first argument, and the map's operands follow.
    pub epilogue: Option<Map>,
}

impl Convolution {
    /// A channels-last forward convolution with one group, the usual type of sums and no epilogue.
    pub fn new(element: ElementType, batch: usize, channels: usize, filters: usize, axes: Vec<Axis>) -> Self {
        Self {
            direction: Direction::Forward,
            element,
            second_element: None,
            sums: if element.bits() > 8 && element.is_float() { element } else { element.accumulator() },
            batch,
            channels,
            filters,
            groups: 1,
            layout: Layout::channels_last(axes.len()),
            axes,
            epilogue: None,
        }
    }

    /// The element types of the two operands.
    pub fn elements(&self) -> [ElementType; 2] {
        [self.element, self.second_element.unwrap_or(self.element)]
    }

    /// The same convolution of operands with these element types.
    pub fn with_elements(self, [element, second]: [ElementType; 2]) -> Self {
        Self { element, second_element: (second != element).then_some(second), ..self }
    }

    /// Whether all three tensors have their channels innermost.
    pub fn is_channels_last(&self) -> bool {
        self.layout == Layout::channels_last(self.axes.len())
    }

    /// Whether any of the three tensors has no elements.
    pub fn has_empty_tensor(&self) -> bool {
        Role::ALL.iter().any(|&role| self.logical_shape(role).contains(&0))
    }

    /// The channels in one group.
    pub fn group_channels(&self) -> usize {
        self.channels / self.groups
    }

    /// The filters in one group.
    pub fn group_filters(&self) -> usize {
        self.filters / self.groups
    }

    /// The number of taps over all spatial dimensions.
    pub fn taps(&self) -> usize {
        self.axes.iter().map(|axis| axis.taps).product()
    }

    /// Refuses to compute it from a copy of an operand that is padded to these spatial sizes, if that is out of all
    /// proportion to the input and to what the windows read.
    pub fn admit_padded(&self, sizes: impl IntoIterator<Item = usize>) -> Result<()> {
        const MOST_GROWTH: f64 = 16.0;
        const ALWAYS_ALLOWED: f64 = 4096.0;
        let volume = |size: fn(&Axis) -> f64| self.axes.iter().map(size).product::<f64>();
        let used = volume(|axis| axis.input as f64) + volume(|axis| axis.output() as f64 * axis.taps as f64);
        let padded: f64 = sizes.into_iter().map(|size| size as f64).product();
        ensure!(
            padded <= MOST_GROWTH * used + ALWAYS_ALLOWED,
            "would add far more padding than the windows reach"
        );
        Ok(())
    }

    /// The number of output pixels over the whole batch.
    pub fn output_pixels(&self) -> usize {
        self.batch * self.axes.iter().map(Axis::output).product::<usize>()
    }

    /// The most products behind one element of the result.
    pub fn reduction_length(&self) -> usize {
        match self.direction {
            Direction::Forward => self.taps() * self.group_channels(),
            Direction::BackwardInput => self.taps() * self.group_filters(),
            Direction::BackwardFilter => self.output_pixels(),
        }
    }

    /// Multiplications and additions, counting those with padding.
    pub fn operations(&self) -> f64 {
        2.0 * self.output_pixels() as f64 * (self.filters * self.taps() * self.group_channels()) as f64
    }

    /// The types of its operands, less the pixels of the input that no tap reads.
    pub(crate) fn read_types(&self) -> Vec<TensorType> {
        let mut types = self.operand_types();
        if self.direction != Direction::BackwardInput {
            types[0].shape =
                [self.batch, self.channels].into_iter().chain(self.axes.iter().map(Axis::reached)).collect();
        }
        types
    }

    /// The size of the operands and the result, less the pixels of the input that no tap reads.
    pub fn least_bytes(&self) -> usize {
        self.read_types()
            .iter()
            .chain([&self.result_type()])
            .map(TensorType::bytes)
            .fold(0, usize::saturating_add)
    }

    /// A tensor's sizes in logical order.
    pub fn logical_shape(&self, role: Role) -> Vec<usize> {
        let (leading, spatial): (_, fn(&Axis) -> usize) = match role {
            Role::Input => ([self.batch, self.channels], |axis| axis.input),
            Role::Filter => ([self.filters, self.group_channels()], |axis| axis.taps),
            Role::Output => ([self.batch, self.filters], Axis::output),
        };
        leading.into_iter().chain(self.axes.iter().map(spatial)).collect()
    }

    /// A tensor's sizes in its own order.
    pub fn shape(&self, role: Role) -> Vec<usize> {
        self.layout.of(role).to_physical(&self.logical_shape(role))
    }

    /// The role of the result.
    pub fn result_role(&self) -> Role {
        self.direction.roles()[2]
    }

    /// The type that the result would have without the epilogue.
    pub fn sums_type(&self) -> TensorType {
        TensorType::new(self.sums, self.shape(self.result_role()))
    }

    /// The type of the result.
    pub fn result_type(&self) -> TensorType {
        let element = self.epilogue.as_ref().map_or(self.sums, |epilogue| epilogue.formula.result_type());
        self.sums_type().with_element(element)
    }

    /// The types of the two operands, and then of the epilogue's.
    pub fn operand_types(&self) -> Vec<TensorType> {
        let operands = self.elements().into_iter().zip(self.direction.roles());
        let convolved = operands.map(|(element, role)| TensorType::new(element, self.shape(role)));
        convolved.chain(self.epilogue.iter().flat_map(Map::operand_types)).collect()
    }

    /// The same convolution with no epilogue.
    pub fn bare(&self) -> Self {
        Self { epilogue: None, ..self.clone() }
    }

    /// Checks that the parts agree with each other.
    pub fn validate(&self) -> Result<()> {
        let spatial = self.axes.len();
        ensure!((1..=3).contains(&spatial), "has {spatial} spatial dimensions, but must have 1 to 3");
        for role in Role::ALL {
            ensure!(
                self.layout.of(role).orders(spatial + 2),
                "the {role} layout must order {} dimensions",
                spatial + 2
            );
        }
        for (index, axis) in self.axes.iter().enumerate() {
            axis.validate().with_context(|| format!("in spatial dimension {index}"))?;
        }
        ensure!(self.groups > 0, "needs at least 1 group");
        for (name, count) in [("input channels", self.channels), ("filters", self.filters)] {
            ensure!(count % self.groups == 0, "{} groups do not divide {count} {name}", self.groups);
        }
        validate_types(self.elements(), self.sums)?;
        Role::ALL.iter().try_for_each(|&role| TensorType::new(self.element, self.shape(role)).validate())?;
        match &self.epilogue {
            Some(epilogue) => {
                epilogue.validate(&self.sums_type().shape, Some(self.sums)).context("in the epilogue")
            }
            None => Ok(()),
        }
    }
}

/// Checks that operands of these types may be multiplied, and their products summed into that one.
pub(crate) fn validate_types([element, second]: [ElementType; 2], sums: ElementType) -> Result<()> {
    use ElementType::*;
    ensure!(element.multiplies(second), "cannot multiply {element} by {second}");
    let allowed: &[_] = match element {
        F16 | BF16 => &[element, F32],
        F32 | F64 | I32 | I64 => &[element],
        _ if element.bits() == 8 && sums == element => bail!(
            "sums {element} into {sums}, which does not say what overflow does; sum into {}, then add conv.clamp and \
             conv.convert",
            element.accumulator()
        ),
        I8 => &[I32],
        F8E4M3FN | F8E5M2 => &[F32, F16, BF16],
        I1 | I16 => bail!("cannot convolve {element}; use a float, i8, i32 or i64"),
    };
    ensure!(
        allowed.contains(&sums),
        "sums {element} into {sums}, but must sum into {}",
        allowed.iter().join(" or ")
    );
    Ok(())
}

/// A one-line summary, such as `forward f16 n64 c128 k128 56x56 filter 3x3 stride 2x2 pad 0:1x0:1`.
impl fmt::Display for Convolution {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        type Field = fn(&Axis) -> String;
        let each = |field: Field| self.axes.iter().map(field).join("x");
        let elements = self.elements().iter().dedup().join("*");
        write!(f, "{} {elements} n{} c{} k{}", self.direction, self.batch, self.channels, self.filters)?;
        write!(f, " {} filter {}", each(|axis| axis.input.to_string()), each(|axis| axis.taps.to_string()))?;
        let fields: [(_, Field); 4] = [
            ("stride", |axis| axis.stride.to_string()),
            ("pad", |axis| format!("{}:{}", axis.low, axis.high)),
            ("dilation", |axis| axis.dilation.to_string()),
            ("input_dilation", |axis| axis.input_dilation.to_string()),
        ];
        for (name, field) in fields {
            if self.axes.iter().any(|axis| field(axis) != field(&Axis::new(1, 1))) {
                write!(f, " {name} {}", each(field))?;
            }
        }
        if self.groups > 1 {
            write!(f, " groups {}", self.groups)?;
        }
        Ok(())
    }
}
