//! Running a plan before it is trusted.
//!
//! Some plans fail only when they run, some give wrong values without any error, and some turn a NaN into 0 in
//! their ReLU. cuDNN's strict-NaN note would rule the last kind out, but with it nearly all that keep a NaN. The
//! run also loads the plan's kernels, which is best not left to a stream capture.

use super::Plan;
use super::api::Object;
use super::problem::Problem;
use crate::driver::{Device, DeviceMemory, Stream};
use anyhow::{Result, ensure};
use convoy_bundle::Permissions;
use convoy_semantics::check::{Leeway, Sample};
use convoy_semantics::cudnn::{Fusion, Scale};
use convoy_semantics::random::Random;
use convoy_semantics::{Axis, Op, Role, Scalar, Tensor, TensorType};
use cudarc::driver::sys::CUdeviceptr;
use itertools::Itertools;
use std::collections::HashMap;
use std::sync::Mutex;

/// A byte that repeats to a NaN in every float type.
const NAN_BYTE: u8 = 0xff;

/// The pixels at which a result is checked, in every channel.
const PLACES: usize = 16;

/// What all the plans for one call are tried on.
pub struct Trial {
    device: &'static Device,
    pub operand_types: Vec<TensorType>,
    result: TensorType,
    operands: Vec<DeviceMemory>,
    /// A softmax has none, since it would be computed in full.
    sample: Option<Sample>,
    /// An element of the result that is NaN when all operands are.
    witness: Option<usize>,
    room: Mutex<Room>,
}

/// The memory of one trial at a time. Allocating it for each of a hundred plans would take longer than their runs.
struct Room {
    stream: Stream,
    result: DeviceMemory,
    /// As large as the largest operand, if there is a witness. Operands are only read, so they can all lie here.
    nans: DeviceMemory,
}

impl Trial {
    pub fn new(
        device: &'static Device,
        op: &Op,
        types: &[TensorType],
        problem: Option<&Problem>,
        permissions: Permissions,
    ) -> Result<Self> {
        let mut random = Random::new(0);
        let values: Vec<_> = types.iter().map(|ty| random.repeating(ty)).collect();
        let upload = |value: &Tensor| {
            let mut memory = DeviceMemory::new(device, value.bytes().len())?;
            memory.write(0, value.bytes()).map(|()| memory)
        };
        let leeway = Leeway { contraction: true, tf32: permissions.tf32 };
        let (result, witness) = (op.result_type(types)?, problem.and_then(witness));
        let largest = types.iter().map(TensorType::bytes).fold(0, usize::max);
        let mut nans = DeviceMemory::new(device, witness.map_or(0, |_| largest))?;
        nans.fill(NAN_BYTE)?;
        let room =
            Room { stream: Stream::new(device)?, result: DeviceMemory::new(device, result.bytes())?, nans };
        Ok(Self {
            device,
            operand_types: types.to_vec(),
            result,
            operands: values.iter().map(upload).try_collect()?,
            sample: problem.map(|_| Sample::new(op, &values, PLACES, leeway)).transpose()?,
            witness,
            room: Mutex::new(room),
        })
    }

    /// Runs the plan on random values, and on NaNs if it could lose them.
    pub fn judge(&self, handle: &Object, plan: &Plan) -> Result<()> {
        let Room { stream, result, nans } = &mut *super::lock(&self.room);
        let workspace = DeviceMemory::new(self.device, plan.workspace_bytes())?;
        let mut run = |operands: &[CUdeviceptr], stale: u8, indices: &[usize]| {
            result.fill(stale)?;
            // SAFETY: the buffers have the call's sizes, and the work is done before any is freed.
            unsafe { plan.execute(handle, stream.bind()?, operands, result.address(), workspace.address())? };
            stream.finish()?;
            self.read(result, indices)
        };

        let operands = self.operands.iter().map(DeviceMemory::address).collect_vec();
        let found = run(&operands, NAN_BYTE, self.sample.as_ref().map_or(&[], Sample::indices))?;
        if let Some(report) = self.sample.as_ref().map(|sample| sample.compare_by(|index| found[&index])) {
            ensure!(report.matches(), "the plan is wrong on random values: {report}");
        }
        if let Some(index) = self.witness {
            let value = run(&vec![nans.address(); operands.len()], 0, &[index])?[&index];
            ensure!(value.as_f64().is_nan(), "the plan turns NaN into {value}");
        }
        Ok(())
    }

    /// Reads some elements of a result, a block at a time, since neighbours are wanted together.
    fn read(&self, result: &DeviceMemory, indices: &[usize]) -> Result<HashMap<usize, Scalar>> {
        const BLOCK: usize = 1 << 15;
        let (element, mut found) = (self.result.element, HashMap::new());
        for (block, indices) in indices.iter().copied().into_group_map_by(|index| index / BLOCK) {
            let start = block * BLOCK;
            let mut bytes = vec![0; BLOCK.min(self.result.count() - start) * element.bytes()];
            result.read(start * element.bytes(), &mut bytes)?;
            found.extend(indices.into_iter().map(|index| (index, element.read(&bytes, index - start))));
        }
        Ok(found)
    }
}

/// An element of the result that NaN operands reach through a ReLU, if there is one.
fn witness(problem: &Problem) -> Option<usize> {
    if !problem.fusion.relu || !problem.result.element.is_float() {
        return None;
    }
    let Fusion { scale, bias, side, .. } = problem.fusion;
    let has_float_side = side.is_some_and(|side| problem.epilogue_operand(side.operand).element.is_float());
    if bias.is_some() || has_float_side || matches!(scale, Some(Scale::Operand(_))) {
        return Some(0);
    }
    let convolution = Some(&problem.convolution).filter(|convolution| convolution.element.is_float())?;
    let places = convolution.axes.iter().map(first_window_on_input);
    let logical: Vec<_> = [Some(0), Some(0)].into_iter().chain(places).collect::<Option<_>>()?;
    let output = TensorType::new(problem.result.element, convolution.shape(Role::Output));
    Some(output.index(convolution.layout.output.to_physical(&logical)))
}

fn first_window_on_input(axis: &Axis) -> Option<usize> {
    let input = axis.low as usize..axis.low as usize + axis.input;
    let meets_input = |place: &usize| {
        (0..axis.taps).any(|tap| input.contains(&(place * axis.stride + tap * axis.dilation)))
    };
    (0..axis.output()).find(meets_input)
}
