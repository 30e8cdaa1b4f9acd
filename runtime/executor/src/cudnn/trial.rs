//! Running a plan once before it is trusted.
//!
//! Some plans fail only when they run, and some turn a NaN into 0 in their ReLU. cuDNN's strict-NaN note would
//! rule those out, but with them nearly all that keep it. The run also loads the plan's kernels, which is best not
//! left to a stream capture.

use super::api::Object;
use super::problem::Problem;
use super::{Cudnn, Plan};
use anyhow::{Context, Result, ensure};
use convoy_semantics::{Axis, Role, TensorType};
use cudarc::driver::{DevicePtr, sys::CUdeviceptr};

/// A byte that repeats to a NaN in every float type.
const NAN_BYTE: u8 = 0xff;

/// Runs the plan on operands that are all NaN. The result's element at `witness` must then be NaN too.
pub fn run(cudnn: &Cudnn, handle: &Object, plan: &Plan, witness: Option<usize>) -> Result<()> {
    let stream = cudnn.shared.context.new_stream()?;
    let allocate = |bytes: usize| {
        stream
            .alloc_zeros::<u8>(bytes.max(1))
            .with_context(|| format!("cannot allocate {bytes} bytes to try the plan"))
    };
    // Operands are only read, so they can all lie in one buffer.
    let largest = plan.operands.iter().map(TensorType::bytes).max().unwrap_or(0);
    let buffers = [allocate(largest)?, allocate(plan.result.bytes())?, allocate(plan.workspace_bytes())?];
    let [operand, result, workspace]: [CUdeviceptr; 3] =
        buffers.each_ref().map(|buffer| buffer.device_ptr(&stream).0);
    // SAFETY: the buffers are large enough, and are freed only after the stream has finished with them.
    unsafe {
        cudarc::driver::result::memset_d8_async(operand, NAN_BYTE, largest, stream.cu_stream())?;
        plan.execute(handle, stream.cu_stream(), &vec![operand; plan.operands.len()], result, workspace)?;
    }
    stream.synchronize()?;
    if let Some(index) = witness {
        let element = plan.result.element;
        let bytes =
            stream.clone_dtoh(&buffers[1].slice(index * element.bytes()..(index + 1) * element.bytes()))?;
        stream.synchronize()?;
        let value = element.read(&bytes, 0);
        ensure!(value.as_f64().is_nan(), "the plan turns NaN into {value}");
    }
    Ok(())
}

/// An element of the result that the trial's NaNs reach through a ReLU, if there is one.
pub fn witness(problem: &Problem) -> Option<usize> {
    if !problem.fusion.relu || !problem.result.element.is_float() {
        return None;
    }
    let convolution = &problem.convolution;
    let fusion = &problem.fusion;
    let adds_nan = fusion.bias.into_iter().chain(fusion.side.map(|side| side.operand));
    let scales_by_nan = matches!(fusion.scale, Some(convoy_semantics::cudnn::Scale::Operand(_)));
    if scales_by_nan
        || adds_nan
            .into_iter()
            .any(|operand| problem.operands[Problem::EPILOGUE + operand].element.is_float())
    {
        return Some(0);
    }
    if !convolution.element.is_float() {
        return None;
    }
    let places = convolution.axes.iter().map(first_window_on_input);
    let logical: Vec<_> = [Some(0), Some(0)].into_iter().chain(places).collect::<Option<_>>()?;
    let output = TensorType::new(problem.result.element, convolution.shape(Role::Output));
    Some(output.index(convolution.layout.output.to_physical(&logical)))
}

fn first_window_on_input(axis: &Axis) -> Option<usize> {
    let input = axis.low as usize..axis.low as usize + axis.input;
    (0..axis.output())
        .find(|place| (0..axis.taps).any(|tap| input.contains(&(place * axis.stride + tap * axis.dilation))))
}
