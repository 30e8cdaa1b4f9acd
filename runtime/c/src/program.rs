//! Loading a program, and running it.

use crate::buffers::{self, ConvoyInput, ConvoyOutput};
use crate::bundle::ConvoyBundle;
use crate::pointers::{answer, file_name, hand_out, reference, take_back};
use crate::ports::{ConvoySignature, Ports};
use crate::staging;
use crate::status::{ConvoyStatus, c_line, guard};
use anyhow::{Context, Result};
use convoy_bundle::message::{escaped, wrong_usage};
use convoy_bundle::{Bundle, Target};
use convoy_runtime::tuning::Database;
use convoy_runtime::{LoadOptions, Pool, Program};
use itertools::Itertools;
use std::ffi::{CString, c_char, c_void};
use std::path::Path;

/// A program that is ready to run. Any number of threads may run and launch it at once.
pub struct ConvoyProgram {
    pool: Pool,
    ports: Ports,
    device: CString,
    notes: CString,
}

/// What there is to know of a loaded program.
#[repr(C)]
pub struct ConvoyProgramInfo {
    /// Its arguments and results.
    pub signature: ConvoySignature,
    /// The number of its GPU, or -1 if it runs on the host.
    pub gpu: i32,
    /// What `convoy_program_launch` needs each address to be a multiple of.
    pub alignment: usize,
    /// The name of the CPU or GPU.
    pub device: *const c_char,
    /// What the user should hear about loading it, such as stale tuning. Each note ends in a newline.
    pub notes: *const c_char,
}

impl ConvoyProgram {
    /// # Safety
    /// As for [`buffers::checked`].
    unsafe fn buffers(
        &self,
        inputs: *const ConvoyInput,
        input_count: usize,
        outputs: *const ConvoyOutput,
        output_count: usize,
    ) -> Result<Vec<buffers::Buffer>> {
        let donations = self.pool.program().donations();
        // SAFETY: by the caller's promise.
        unsafe { buffers::checked(&self.ports, donations, inputs, input_count, outputs, output_count) }
    }

    fn load(bundle: &Bundle, gpu: usize, database: Option<&Path>) -> Result<Self> {
        let database = database.map(open_database).transpose()?;
        let options = LoadOptions { database: database.as_ref(), ..LoadOptions::default() };
        let program = Program::load_on(bundle, &options, gpu)?;
        let notes = database.iter().flat_map(Database::notes).chain(program.notes());
        let notes = CString::new(notes.map(|note| escaped(note) + "\n").join(""))?;
        let device = c_line(program.device());
        Ok(Self { pool: Pool::new(program), ports: Ports::of(&bundle.manifest), device, notes })
    }

    fn info(&self) -> Result<ConvoyProgramInfo> {
        let program = self.pool.program();
        Ok(ConvoyProgramInfo {
            signature: self.ports.signature(),
            gpu: program.gpu().map_or(Ok(-1), i32::try_from)?,
            alignment: program.alignment(),
            device: self.device.as_ptr(),
            notes: self.notes.as_ptr(),
        })
    }
}

/// Nothing here writes a database, so one that is missing is a mistake and not a fresh start.
fn open_database(path: &Path) -> Result<Database> {
    std::fs::metadata(path).with_context(|| format!("cannot read {}", path.display()))?;
    Database::open(path)
}

/// Loads the program for one of a bundle's shapes. On failure `*program` is null.
///
/// `gpu` counts from 0 among those that CUDA_VISIBLE_DEVICES leaves, and a bundle for the host ignores it.
/// `database` is the path of a tuning database, or null for none.
///
/// # Safety
/// A bundle holds native code, so load only one that you trust.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn convoy_program_load(
    bundle: *const ConvoyBundle,
    shape: usize,
    gpu: i32,
    database: *const c_char,
    program: *mut *mut ConvoyProgram,
) -> ConvoyStatus {
    // SAFETY: by the caller's promise.
    unsafe {
        hand_out(program, "program", || {
            let bundle = &reference(bundle, "bundle")?.shape(shape)?.bundle;
            let gpu = match usize::try_from(gpu) {
                Ok(gpu) => gpu,
                Err(_) if bundle.manifest.target == Target::Host => 0,
                Err(_) => return wrong_usage(format!("there is no GPU {gpu}: they are numbered from 0")),
            };
            ConvoyProgram::load(bundle, gpu, file_name(database, "database").ok())
        })
    }
}

/// Describes a program.
///
/// # Safety
/// What the description points to lasts only until the program is freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn convoy_program_info(
    program: *const ConvoyProgram,
    info: *mut ConvoyProgramInfo,
) -> ConvoyStatus {
    // SAFETY: by the caller's promise.
    unsafe { answer(info, "info", || reference(program, "program")?.info()) }
}

/// Gives the number of the argument that is donated to a result, or -1 if none is. A call may give one buffer for both.
///
/// # Safety
/// The program must not have been freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn convoy_program_donor(
    program: *const ConvoyProgram,
    output: usize,
    input: *mut i64,
) -> ConvoyStatus {
    // SAFETY: by the caller's promise.
    unsafe {
        answer(input, "input", || {
            let program = reference(program, "program")?;
            let count = program.ports.outputs.len();
            if output >= count {
                return wrong_usage(format!(
                    "there is no output {output}: the program has {count}, numbered from 0"
                ));
            }
            let donation = program.pool.program().donations().iter().find(|pair| pair.result == output);
            Ok(donation.map_or(-1, |pair| pair.argument as i64))
        })
    }
}

/// Runs the program on buffers in host memory, at any address, and returns when the results are there.
///
/// # Safety
/// Each array and each buffer must be as large as is said.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn convoy_program_run(
    program: *const ConvoyProgram,
    inputs: *const ConvoyInput,
    input_count: usize,
    outputs: *const ConvoyOutput,
    output_count: usize,
) -> ConvoyStatus {
    // SAFETY: by the caller's promise.
    guard(|| unsafe {
        let program = reference(program, "program")?;
        let buffers = program.buffers(inputs, input_count, outputs, output_count)?;
        staging::run(&program.pool, &buffers)
    })
}

/// Runs the program on aligned buffers in its own processor's memory, and copies nothing.
///
/// A program for the host has finished on return, and ignores `stream`. One for a GPU is added to that `CUstream` or
/// `cudaStream_t`, which may be capturing a graph.
///
/// # Safety
/// As for `convoy_program_run`, and the buffers must live until the work is done. The stream must be a default one or
/// belong to the GPU's primary context. A graph that captured a launch must not be launched once the program is freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn convoy_program_launch(
    program: *const ConvoyProgram,
    inputs: *const ConvoyInput,
    input_count: usize,
    outputs: *const ConvoyOutput,
    output_count: usize,
    stream: *mut c_void,
) -> ConvoyStatus {
    // SAFETY: by the caller's promise.
    guard(|| unsafe {
        let program = reference(program, "program")?;
        let buffers = program.buffers(inputs, input_count, outputs, output_count)?;
        let alignment = program.pool.program().alignment();
        if let Some(buffer) = buffers.iter().find(|buffer| !buffer.is_aligned(alignment)) {
            return wrong_usage(format!("{buffer} is not aligned to {alignment} bytes"));
        }
        let addresses = buffers.iter().map(|buffer| buffer.address).collect_vec();
        staging::launch(&program.pool, &buffers, &addresses, stream)
    })
}

/// Waits for a program's work and frees it, or does nothing for null.
///
/// # Safety
/// No other thread may be using it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn convoy_program_free(program: *mut ConvoyProgram) {
    // SAFETY: by the caller's promise.
    unsafe { take_back(program) }
}
