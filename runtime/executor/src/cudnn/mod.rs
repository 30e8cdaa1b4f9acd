//! Calls of cuDNN.
//!
//! For a [`Call`], [`Cudnn::offers`] lists the ways that cuDNN might make it, [`Cudnn::build`] turns one into a
//! [`Plan`] or refuses it, and [`Cudnn::execute`] puts a plan on a stream. `docs/cudnn.md` says what
//! is offered and why.

#![allow(unsafe_code)]

mod api;
mod descriptor;
mod engine;
mod graph;
mod legacy;
mod problem;
mod trial;
mod witness;

use crate::driver::Device;
use anyhow::{Context, Result, bail, ensure};
use api::{Api, Object, Raw, call};
use convoy_bundle::{Call, Permissions};
use convoy_semantics::{Op, TensorType};
use cudarc::cudnn::sys::cudnnBackendHeurMode_t::{
    CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_B, CUDNN_HEUR_MODE_FALLBACK,
};
use cudarc::driver::sys::{CUdeviceptr, CUstream};
use engine::{Engine, EnginePlan};
use graph::{Form, Graph};
use itertools::Itertools;
use legacy::{Algorithm, LegacyPlan, SoftmaxPlan};
use problem::{Addresses, Problem};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use trial::Trial;

/// The library, ready for use on the GPU.
pub struct Cudnn {
    device: &'static Device,
    handles: Arc<Handles>,
}

/// cuDNN's handles, which must outlive every plan. One may be used by only one thread at a time.
struct Handles {
    api: &'static Api,
    /// The handle that plans run through. It is made early, as that cannot be done during a stream capture.
    launcher: Mutex<Object>,
    /// Handles for planning that no thread is using now.
    spare: Mutex<Vec<Object>>,
}

/// One way that cuDNN might make a call. A call's offers share a set of operands on the GPU, for their trials.
#[derive(Clone)]
pub struct Offer {
    name: String,
    method: Method,
    trial: Arc<Trial>,
}

#[derive(Clone)]
enum Method {
    Engine(Arc<Problem>, Form, Engine),
    Legacy(Arc<Problem>, Algorithm),
    Softmax { ty: TensorType, dim: usize, log: bool },
}

impl Method {
    fn name(&self) -> String {
        match self {
            Self::Engine(_, Form::Steps, engine) => engine.to_string(),
            Self::Engine(_, Form::Classic, engine) => format!("classic-{engine}"),
            Self::Legacy(_, algorithm) => format!("legacy{}", algorithm.number),
            Self::Softmax { .. } => "softmax".into(),
        }
    }
}

impl Offer {
    /// A name that is unique among a call's offers, and the same on every run with one release of cuDNN.
    pub fn name(&self) -> &str {
        &self.name
    }
}

/// A call that is ready to run.
pub struct Plan {
    prepared: Prepared,
    operands: usize,
    handles: Arc<Handles>,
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
        let device = Device::open()?;
        let launcher = Mutex::new(new_handle(api).context("cannot start cuDNN")?);
        Ok(Self { device, handles: Arc::new(Handles { api, launcher, spare: Mutex::default() }) })
    }

    /// The library's version, such as `9.19.0`.
    pub fn version(&self) -> String {
        self.handles.api.version().iter().join(".")
    }

    /// All that cuDNN suggests for the call and that its notes say keeps the numerical contract, most promising
    /// first. There may be none.
    pub fn offers(&self, call: &Call, permissions: Permissions) -> Result<Vec<Offer>> {
        let operands = call.operands.iter().map(|operand| operand.ty.clone()).collect_vec();
        convoy_semantics::cudnn::validate(&call.op, &operands)?;
        let (result, given) = (call.op.result_type(&operands)?, &call.result.ty);
        ensure!(result == *given, "the call gives {result}, but its result is {given}");
        let (methods, problem) = match call.op {
            Op::Convolution(ref convolution) => {
                let problem = Arc::new(Problem::new(convolution)?);
                (self.with_handle(|handle| Ok(self.methods(handle, &problem, permissions)))?, Some(problem))
            }
            Op::Softmax { dim, log } => (vec![Method::Softmax { ty: result, dim, log }], None),
            _ => bail!("cuDNN has no call for {}", call.op.kind()),
        };
        if methods.is_empty() {
            return Ok(Vec::new());
        }
        let trial = Arc::new(Trial::new(self.device, &call.op, &operands, problem.as_deref(), permissions)?);
        let offer = |method: Method| Offer { name: method.name(), method, trial: trial.clone() };
        Ok(methods.into_iter().unique_by(Method::name).map(offer).collect())
    }

    /// cuDNN refuses a graph or a heuristic that it has no engine for, which only means fewer offers.
    fn methods(&self, handle: &Object, problem: &Arc<Problem>, permissions: Permissions) -> Vec<Method> {
        let (api, element) = (self.handles.api, problem.convolution.element);
        let graph = |form| Some((form, Graph::new(api, handle, problem, form).ok()?));
        let graphs = Form::all(problem).into_iter().filter_map(graph).collect_vec();
        let suggested = |mode| {
            let of_graph = |&(form, ref graph): &(Form, Graph)| {
                let mut engines = engine::suggest(api, graph, mode, element, permissions).unwrap_or_default();
                engines.sort_by_key(|engine| !engine.goes_first(element));
                let sound = engines.into_iter().filter(move |engine| !engine.is_known_wrong(problem, form));
                sound.map(move |engine| Method::Engine(problem.clone(), form, engine))
            };
            graphs.iter().flat_map(of_graph).collect_vec()
        };
        let legacy = legacy::algorithms(problem, permissions).into_iter();
        let legacy = legacy.map(|algorithm| Method::Legacy(problem.clone(), algorithm)).collect();
        let mut ranks = [
            suggested(CUDNN_HEUR_MODE_A),
            legacy,
            suggested(CUDNN_HEUR_MODE_B),
            suggested(CUDNN_HEUR_MODE_FALLBACK),
        ];
        if legacy::goes_first(problem) {
            ranks.swap(0, 1);
        }
        ranks.concat()
    }

    /// Prepares an offer, which may compile a kernel, and tries it on memory of its own. It fails if cuDNN cannot
    /// run the offer after all, or if it breaks the numerical contract. Several threads may build at once.
    pub fn build(&self, offer: &Offer) -> Result<Plan> {
        let api = self.handles.api;
        self.with_handle(|handle| {
            let prepared = match &offer.method {
                Method::Engine(problem, form, engine) => Prepared::Engine(EnginePlan::new(
                    api,
                    handle,
                    Graph::new(api, handle, problem, *form)?,
                    engine,
                )?),
                Method::Legacy(problem, algorithm) => {
                    Prepared::Legacy(LegacyPlan::new(api, handle, problem, *algorithm)?)
                }
                Method::Softmax { ty, dim, log } => Prepared::Softmax(SoftmaxPlan::new(api, ty, *dim, *log)?),
            };
            let plan =
                Plan { prepared, operands: offer.trial.operand_types.len(), handles: self.handles.clone() };
            offer.trial.judge(handle, &plan).map(|()| plan)
        })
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
        self.device.bind()?;
        // SAFETY: the caller vouches for the addresses. The lock keeps a plan from running on two threads at once.
        unsafe { plan.execute(&lock(&plan.handles.launcher), stream, operands, result, workspace) }
    }

    /// Lends a handle that no other thread is using.
    fn with_handle<T>(&self, work: impl FnOnce(&Object) -> Result<T>) -> Result<T> {
        self.device.bind()?;
        let spare = lock(&self.handles.spare).pop();
        let handle = spare.map_or_else(|| new_handle(self.handles.api), Ok)?;
        let outcome = work(&handle);
        lock(&self.handles.spare).push(handle);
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
        let (api, wanted) = (self.handles.api, self.operands);
        ensure!(operands.len() == wanted, "the plan takes {wanted} operands, but has {}", operands.len());
        let operands = operands.iter().map(|&operand| operand as Raw).collect();
        let addresses = Addresses { operands, result: result as Raw, workspace: workspace as Raw };
        // SAFETY: the caller vouches for the stream and the addresses.
        unsafe {
            call!(api, cudnnSetStream(handle.raw, stream))?;
            match &self.prepared {
                Prepared::Engine(plan) => plan.execute(api, handle, &addresses),
                Prepared::Legacy(plan) => plan.execute(api, handle, &addresses),
                Prepared::Softmax(plan) => plan.execute(api, handle, &addresses),
            }
        }
    }
}

fn new_handle(api: &Api) -> Result<Object> {
    // SAFETY: the two functions are a pair.
    unsafe { Object::new(|raw| call!(api, cudnnCreate(raw)), api.cudnnDestroy) }
}

/// A panic elsewhere leaves a handle as usable as it was.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
