//! The numerical contract rules some plans out. It must not rule out the fast ones.

use super::problems::Parts;
use super::{Buffers, Captured, GPU, offers};
use convoy_bundle::Permissions;
use convoy_runtime::cudnn::Cudnn;
use convoy_runtime::driver::Device;
use convoy_semantics::ElementType::{F16, I8};
use convoy_semantics::random::Random;
use convoy_semantics::{Axis, Convolution};
use itertools::Itertools;
use rayon::prelude::*;

/// The microseconds of each of the first `most` offers that builds, in the order offered.
fn times(cudnn: &Cudnn, problem: &Convolution, most: usize) -> Vec<(String, f64)> {
    const CALLS: usize = 24;
    let (types, result) = (problem.operand_types(), problem.result_type());
    let offers = offers(cudnn, &problem.clone().into(), &types, Permissions::default());
    let plans: Vec<_> =
        offers.par_iter().take(most).map(|offer| (offer.name(), cudnn.build(offer))).collect();

    // No call may find its operands in the L2 cache.
    let copies = (3 * Device::open().unwrap().cache_bytes).div_ceil(types[0].bytes() + result.bytes());
    let operands = Random::new(0).tensors(&types);
    let sets = (0..copies.clamp(2, CALLS)).map(|_| Buffers::new(&operands, &result)).collect_vec();
    let mut times = Vec::new();
    for (name, plan) in plans {
        match plan {
            Ok(plan) => {
                let mut captured = Captured::new(cudnn, &plan, &sets, CALLS).unwrap();
                let least = (0..3).map(|_| captured.run().unwrap()).fold(f64::INFINITY, f64::min);
                times.push((name.to_owned(), least / CALLS as f64));
            }
            Err(reason) => println!("  refused {name}: {reason:#}"),
        }
    }
    times
}

#[test]
#[ignore = "needs cuDNN and a GPU that nothing else is using"]
fn a_fused_layer_is_about_as_fast_as_a_bare_one() {
    let _alone = GPU.write();
    let (cudnn, mut slow) = (Cudnn::load().unwrap(), Vec::new());
    let layers = [
        (56, 64, 64, 3, 1, 1),
        (28, 128, 512, 1, 1, 0),
        (28, 128, 128, 3, 1, 1),
        (14, 1024, 256, 1, 1, 0),
        (7, 512, 512, 3, 1, 1),
        (56, 128, 128, 3, 2, 0),
    ];
    for (size, channels, filters, taps, stride, low) in layers {
        let axes = vec![Axis { stride, low, high: taps as i64 / 2, ..Axis::new(size, taps) }; 2];
        let layer = |element| Convolution::new(element, 64, channels, filters, axes.clone());
        let bare = times(&cudnn, &layer(F16), 4).iter().map(|time| time.1).fold(f64::INFINITY, f64::min);
        for element in [F16, I8] {
            let parts = Parts {
                constant_scale: element == I8,
                bias: true,
                relu: true,
                narrow: true,
                ..Parts::default()
            };
            let problem = parts.fuse_into(layer(element));
            let times = times(&cudnn, &problem, usize::MAX);
            let (rank, (name, best)) =
                times.iter().enumerate().min_by(|a, b| a.1.1.total_cmp(&b.1.1)).unwrap();
            let (count, (first, untuned)) = (times.len(), &times[0]);
            println!(
                "{problem}: bare f16 {bare:.1} µs, first {untuned:.1} ({first}), best {best:.1} ({name}, {rank} of {count})"
            );
            if *best > 1.3 * bare {
                slow.push(problem.to_string());
            }
        }
    }
    assert!(slow.is_empty(), "{slow:#?}");
}
