//! Window arithmetic as code.

use crate::kernel::Val;
use convoy_semantics::Axis;
use itertools::izip;

/// A position along one dimension, which may fall on a structural zero.
#[derive(Clone, Copy)]
pub struct Position<'k> {
    /// The coordinate, which is 0 unless the element exists. So it is always safe to read there.
    pub at: Val<'k>,
    /// Whether there is an element.
    pub exists: Val<'k>,
}

impl<'k> Position<'k> {
    /// The input element that a tap of a window lies on. The input is not empty.
    pub fn under(axis: &Axis, output: Val<'k>, tap: Val<'k>) -> Self {
        if is_plain(axis) {
            return Self { at: output, exists: output.equals(output) };
        }
        Self::among(output * axis.stride + tap * axis.dilation - axis.low, axis.input, axis.input_dilation)
    }

    /// The window that lays a tap on an input element. There is some window.
    pub fn over(axis: &Axis, input: Val<'k>, tap: Val<'k>) -> Self {
        if is_plain(axis) {
            return Self::under(axis, input, tap);
        }
        Self::among(input * axis.input_dilation + axis.low - tap * axis.dilation, axis.output(), axis.stride)
    }

    /// Which of `count` elements that are `step` apart lies at `place`.
    fn among(place: Val<'k>, count: usize, step: usize) -> Self {
        let exists = place.below((count - 1) * step + 1) & (place % step).equals(0);
        Self { at: exists.select(place / step, 0), exists }
    }

    /// Applies [`Self::under`] or [`Self::over`] to each axis: the coordinates, and whether that element exists.
    pub fn each(
        find: fn(&Axis, Val<'k>, Val<'k>) -> Self,
        axes: &[Axis],
        at: &[Val<'k>],
        taps: &[Val<'k>],
    ) -> (Vec<Val<'k>>, Val<'k>) {
        let found: Vec<_> = izip!(axes, at, taps).map(|(axis, &at, &tap)| find(axis, at, tap)).collect();
        let exists = found[1..].iter().fold(found[0].exists, |all, next| all & next.exists);
        (found.iter().map(|position| position.at).collect(), exists)
    }
}

/// Whether each output is just the input at its own position.
pub fn is_plain(axis: &Axis) -> bool {
    *axis == Axis::new(axis.input, 1)
}

/// Bounds on the positions along these axes, and on the offsets in their input.
pub fn reaches(axes: &[Axis]) -> impl Iterator<Item = usize> {
    let reach = |axis: &Axis| {
        let padding = (axis.low.unsigned_abs() + axis.high.unsigned_abs()) as usize;
        axis.dilated_input().saturating_add(padding).saturating_add(axis.effective_taps())
    };
    axes.iter().map(reach).chain([axes.iter().map(|axis| axis.input).product()])
}
