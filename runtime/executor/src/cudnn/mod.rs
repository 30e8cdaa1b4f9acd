//! Calls of cuDNN.
//!
//! For a [`Call`], [`Cudnn::offers`] lists the ways that cuDNN might make it, [`Cudnn::build`] turns one into a
//! [`Plan`] or refuses it, and [`Cudnn::execute`] puts a plan on a stream. All of them need the GPU's primary
//! context to be current on the calling thread.

#![allow(unsafe_code)]

mod api;
mod descriptor;
mod engine;
mod graph;
mod legacy;
mod problem;
mod trial;

use anyhow::{Context, Result, bail, ensure};
use api::{Api, Object, Raw, call};
use convoy_bundle::{Call, Permissions};
use convoy_semantics::{Op, TensorType};
use cudarc::cudnn::sys::cudnnBackendHeurMode_t::{
    CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_B, CUDNN_HEUR_MODE_FALLBACK,
};
use cudarc::driver::CudaContext;
use cudarc::driver::sys::{self, CUdeviceptr, CUstream};
use engine::{Engine, EnginePlan};
use graph::{Form, Graph};
use itertools::Itertools;
use legacy::{Algorithm, LegacyPlan, SoftmaxPlan};
use problem::{Addresses, Problem};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// The library, ready for use on one GPU.
pub struct Cudnn {
    shared: Arc<Shared>,
}

/// What must outlive every plan.
struct Shared {
    api: &'static Api,
    /// The handle that plans run through. It is made early, as that cannot be done during a stream capture.
    launcher: Mutex<Object>,
    /// Handles for planning that no thread is using now.
    spare: Mutex<Vec<Object>>,
    context: Arc<CudaContext>,
}

/// One way that cuDNN might make a call.
#[derive(Clone)]
pub struct Offer {
    name: String,
    method: Method,
}

#[derive(Clone)]
enum Method {
    Engine(Arc<Problem>, Form, Engine),
    Legacy(Arc<Problem>, Algorithm),
    Softmax { ty: TensorType, dim: usize, log: bool },
}

impl Offer {
    fn new(method: Method) -> Self {
        let name = match &method {
            Method::Engine(_, Form::Steps, engine) => engine.to_string(),
            Method::Engine(_, Form::Classic, engine) => format!("classic-{engine}"),
            Method::Engine(_, Form::Alpha, engine) => format!("alpha-{engine}"),
            Method::Legacy(_, algorithm) => format!("legacy{}", algorithm.number),
            Method::Softmax { .. } => "softmax".into(),
        };
        Self { name, method }
    }

    /// A name that is unique among a call's offers, and the same on every run with one release of cuDNN.
    pub fn name(&self) -> &str {
        &self.name
    }
}

/// A call that is ready to run.
pub struct Plan {
    prepared: Prepared,
    operands: Vec<TensorType>,
    result: TensorType,
    shared: Arc<Shared>,
}

enum Prepared {
    Engine(EnginePlan),
    Legacy(LegacyPlan),
    Softmax(SoftmaxPlan),
}

impl Cudnn {
    /// Loads the library that `CONVOY_CUDNN` names, or else `libcudnn.so.9`, or else `libcudnn.so`.
    pub fn load() -> Result<Self> {
        let api = Api::get()?;
        let context = current_context().context("cuDNN needs a GPU")?;
        let launcher = Mutex::new(new_handle(api).context("cannot start cuDNN")?);
        Ok(Self { shared: Arc::new(Shared { api, launcher, spare: Mutex::default(), context }) })
    }

    /// The library's version, such as `9.19.0`.
    pub fn version(&self) -> String {
        self.shared.api.version().iter().join(".")
    }

    /// All that cuDNN suggests for the call and that its notes say keeps the numerical contract, most promising
    /// first. There may be none.
    pub fn offers(&self, call: &Call, permissions: Permissions) -> Result<Vec<Offer>> {
        let operands = call.operands.iter().map(|operand| operand.ty.clone()).collect_vec();
        convoy_semantics::cudnn::validate(&call.op, &operands)?;
        let (result, given) = (call.op.result_type(&operands)?, &call.result.ty);
        ensure!(result == *given, "the call gives {result}, but its result is {given}");
        let methods = match call.op {
            Op::Convolution(ref convolution) => {
                let problem = Arc::new(Problem::new(convolution)?);
                self.with_handle(|handle| Ok(self.methods(handle, &problem, permissions)))?
            }
            Op::Softmax { dim, log } => vec![Method::Softmax { ty: result, dim, log }],
            _ => bail!("cuDNN has no call for {}", call.op.kind()),
        };
        Ok(methods.into_iter().map(Offer::new).unique_by(|offer| offer.name.clone()).collect())
    }

    /// cuDNN refuses a graph or a heuristic that it has no engine for, which only means fewer offers.
    fn methods(&self, handle: &Object, problem: &Arc<Problem>, permissions: Permissions) -> Vec<Method> {
        let (api, element) = (self.shared.api, problem.convolution.element);
        let graph = |form| Some((form, Graph::new(api, handle, problem, form).inspect_err(debug).ok()?));
        let graphs = Form::all(problem).into_iter().filter_map(graph).collect_vec();
        let suggested = |mode| {
            graphs.iter().flat_map(move |(form, graph)| {
                let engines = engine::suggest(api, graph, mode, element, permissions)
                    .inspect_err(debug)
                    .unwrap_or_default();
                engines.into_iter().map(|engine| Method::Engine(problem.clone(), *form, engine))
            })
        };
        let legacy = legacy::algorithms(problem, permissions).into_iter();
        suggested(CUDNN_HEUR_MODE_A)
            .chain(legacy.map(|algorithm| Method::Legacy(problem.clone(), algorithm)))
            .chain(suggested(CUDNN_HEUR_MODE_B))
            .chain(suggested(CUDNN_HEUR_MODE_FALLBACK))
            .collect()
    }

    /// Prepares an offer, which may compile a kernel, and runs it once on memory of its own. It fails if cuDNN
    /// cannot run the offer after all, or if the offer loses a NaN. Several threads may build at once.
    pub fn build(&self, offer: &Offer) -> Result<Plan> {
        let api = self.shared.api;
        self.with_handle(|handle| {
            let (prepared, problem) = match &offer.method {
                Method::Engine(problem, form, engine) => {
                    let graph = Graph::new(api, handle, problem, *form)?;
                    (Prepared::Engine(EnginePlan::new(api, handle, graph, engine)?), problem)
                }
                Method::Legacy(problem, algorithm) => {
                    (Prepared::Legacy(LegacyPlan::new(api, handle, problem, *algorithm)?), problem)
                }
                Method::Softmax { ty, dim, log } => {
                    let prepared = Prepared::Softmax(SoftmaxPlan::new(api, ty, *dim, *log)?);
                    let plan = self.plan(prepared, std::slice::from_ref(ty), ty);
                    return trial::run(self, handle, &plan, Some(0)).map(|()| plan);
                }
            };
            let plan = self.plan(prepared, &problem.operands, &problem.result);
            trial::run(self, handle, &plan, trial::witness(problem)).map(|()| plan)
        })
    }

    fn plan(&self, prepared: Prepared, operands: &[TensorType], result: &TensorType) -> Plan {
        Plan { prepared, operands: operands.to_vec(), result: result.clone(), shared: self.shared.clone() }
    }

    /// Puts the plan's work on a stream, which may be capturing a graph.
    ///
    /// # Safety
    /// The addresses must be those of device buffers, aligned to 16 bytes, that hold the call's operands, its result
    /// and [`Plan::workspace_bytes`]. They and the plan must last until the work is done, and neither of the last
    /// two may overlap another.
    pub unsafe fn execute(
        &self,
        plan: &Plan,
        stream: CUstream,
        operands: &[CUdeviceptr],
        result: CUdeviceptr,
        workspace: CUdeviceptr,
    ) -> Result<()> {
        // SAFETY: the caller vouches for the addresses. The lock keeps a plan from running on two threads at once.
        unsafe { plan.execute(&lock(&plan.shared.launcher), stream, operands, result, workspace) }
    }

    /// Lends a handle that no other thread is using.
    fn with_handle<T>(&self, work: impl FnOnce(&Object) -> Result<T>) -> Result<T> {
        let spare = lock(&self.shared.spare).pop();
        let handle = spare.map_or_else(|| new_handle(self.shared.api), Ok)?;
        let outcome = work(&handle);
        lock(&self.shared.spare).push(handle);
        outcome
    }
}

impl Plan {
    /// The scratch memory that a run needs.
    pub fn workspace_bytes(&self) -> usize {
        match &self.prepared {
            Prepared::Engine(plan) => plan.workspace_bytes,
            Prepared::Legacy(plan) => plan.workspace_bytes,
            Prepared::Softmax(_) => 0,
        }
    }

    /// # Safety
    /// As for [`Cudnn::execute`], and no other thread may be using the handle or the plan.
    unsafe fn execute(
        &self,
        handle: &Object,
        stream: CUstream,
        operands: &[CUdeviceptr],
        result: CUdeviceptr,
        workspace: CUdeviceptr,
    ) -> Result<()> {
        let (api, wanted) = (self.shared.api, self.operands.len());
        ensure!(operands.len() == wanted, "the plan takes {wanted} operands, but has {}", operands.len());
        let operands = operands.iter().map(|&operand| operand as Raw).collect();
        let addresses = Addresses { operands, result: result as Raw, workspace: workspace as Raw };
        // SAFETY: the caller vouches for the stream and the addresses.
        unsafe {
            call!(api, cudnnSetStream(handle.raw, stream))?;
            let outcome = match &self.prepared {
                Prepared::Engine(plan) => plan.execute(api, handle, &addresses),
                Prepared::Legacy(plan) => plan.execute(api, handle, &addresses),
                Prepared::Softmax(plan) => plan.execute(api, handle, &addresses),
            };
            outcome
        }
    }
}

fn debug(error: &anyhow::Error) {
    if std::env::var_os("CUDNN_DEBUG_OFFERS").is_some() {
        eprintln!("  offers: {error:#}");
    }
}

/// A share in the primary context that is current, which keeps it alive for as long as the handles are.
fn current_context() -> Result<Arc<CudaContext>> {
    let mut device = 0;
    // SAFETY: the driver is called only if it is there, and writes one integer.
    unsafe {
        ensure!(sys::is_culib_present(), "NVIDIA's driver is not installed");
        sys::cuCtxGetDevice(&raw mut device).result()?;
    }
    Ok(CudaContext::new(device.try_into()?)?)
}

fn new_handle(api: &Api) -> Result<Object> {
    // SAFETY: the two functions are a pair.
    unsafe { Object::new(|raw| call!(api, cudnnCreate(raw)), api.cudnnDestroy) }
}

/// A panic elsewhere leaves a handle as usable as it was.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
