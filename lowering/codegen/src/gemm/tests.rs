//! Arrangements keep a convolution's values: the product is computed here by plain loops.

use super::chain::Chain;
use super::{Arranged, Arrangement, Form, Product};
use convoy_semantics::random::Random;
use convoy_semantics::{Convolution, Direction, ElementType, Layout, Tensor, TensorType, reference};
use itertools::{Itertools, iproduct, izip};
use strum::VariantArray;

fn follow(chain: &Chain, first: Tensor) -> Tensor {
    chain.stages.iter().fold(first, |tensor, (op, constants)| {
        reference::evaluate(op, &[&[tensor], &constants[..]].concat()).unwrap()
    })
}

/// Calls `term` with each window, its row in the result, a tap that it meets, and the pixel that is under that.
fn for_meetings(product: &Product, mut term: impl FnMut(usize, usize, usize, usize)) {
    let along_sweeps = product.sweeps.iter().map(|sweep| {
        let mut meetings = Vec::new();
        for (window, (number, phase)) in iproduct!(0..sweep.windows, sweep.phases.iter().enumerate()) {
            for nth in 0..phase.count {
                let pixel =
                    sweep.start + (window * sweep.stride + phase.offset + nth * sweep.offset_step) as i64;
                let (row, tap) =
                    (window * sweep.phases.len() + number, phase.tap as i64 + nth as i64 * sweep.tap_step);
                if row < sweep.result && (0..sweep.size as i64).contains(&pixel) {
                    meetings.push([window, row, tap as usize, pixel as usize]);
                }
            }
        }
        meetings
    });
    for (image, meetings) in iproduct!(0..product.batch, along_sweeps.multi_cartesian_product().collect_vec())
    {
        let [mut window, mut row, mut tap, mut pixel] = [image, image, 0, image * product.batch_pitch];
        for (sweep, own) in izip!(&product.sweeps, meetings) {
            (window, row) = (window * sweep.windows + own[0], row * sweep.result + own[1]);
            (tap, pixel) = (tap * sweep.taps + own[2], pixel + own[3] * sweep.pitch);
        }
        term(window, row, tap, pixel);
    }
}

fn multiply(product: &Product, image: &Tensor, other: &Tensor) -> Tensor {
    let Product { groups, channels, filters, filter_pitch, span, .. } = *product;
    let mut sums = vec![0_i64; product.result.count()];
    for_meetings(product, |window, row, tap, pixel| {
        for (group, channel, filter) in iproduct!(0..groups, 0..channels, 0..filters) {
            let gathered = (row * groups + group) * filters + filter;
            let (at, factor) = match product.form {
                Form::Gather => {
                    (gathered, ((group * filters + filter) * product.taps() + tap) * channels + channel)
                }
                Form::GatherTransposed => {
                    (gathered, ((group * channels + channel) * product.taps() + tap) * filter_pitch + filter)
                }
                Form::Correlate => (
                    (group * filters + filter) * product.columns() + tap * span + channel,
                    (window * groups + group) * filter_pitch + filter,
                ),
            };
            sums[at] += image.get(pixel + group * channels + channel).as_i64() * other.get(factor).as_i64();
        }
    });
    Tensor::from_values(TensorType::new(ElementType::I32, product.result.shape.clone()), &sums)
}

#[test]
fn every_arrangement_keeps_the_sums() {
    let (mut random, mut seen) = (Random::new(5), Vec::new());
    for _ in 0..600 {
        let drawn = random.convolution().bare();
        let (direction, layout) = (random.pick(Direction::VARIANTS), Layout::channels_last(drawn.axes.len()));
        let problem =
            Convolution { direction, element: ElementType::I8, sums: ElementType::I32, layout, ..drawn };
        if Arranged::applies(&problem).is_err() || problem.operations() > 2e4 {
            continue;
        }
        let operands = random.tensors(&problem.operand_types());
        let expected = reference::evaluate(&problem.clone().into(), &operands).unwrap();
        for arrangement in Arranged::space(&problem) {
            let arrangement = Arrangement {
                transposes: random.one_in(2),
                span_multiple: random.pick(&[1, 32]),
                ..arrangement
            };
            let Arranged { before, product, after, .. } = Arranged::new(&problem, arrangement).unwrap();
            let [image, other] = [0, 1].map(|index| follow(&before[index], operands[index].clone()));
            let found = follow(&after, multiply(&product, &image, &other));
            assert_eq!(found.bytes(), expected.bytes(), "{problem} as {arrangement:?}");
            seen.push((problem.direction, arrangement.fold || arrangement.merge, arrangement.pack > 1));
        }
    }
    use Direction::*;
    let folded = [(Forward, true, false), (BackwardInput, true, false), (BackwardFilter, true, false)];
    for kind in iproduct!([Forward, BackwardInput, BackwardFilter], [false], [false, true]).chain(folded) {
        assert!(seen.contains(&kind), "no case of {kind:?}");
    }
}
