//! A kernel, and what it declares ahead of its roles.

use crate::{Index, Output, Site, Statement, TileOp, Var};
use convoy_semantics::{ElementType, Formula, Map, TensorType};
use std::fmt;

/// What the IR calls a value. It is no part of what the kernel does, and so prints as nothing for [`fmt::Debug`].
#[derive(Clone, Default)]
pub struct Name(pub String);

impl fmt::Debug for Name {
    fn fmt(&self, _: &mut fmt::Formatter) -> fmt::Result {
        Ok(())
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "%{}", self.0)
    }
}

impl From<&str> for Name {
    fn from(name: &str) -> Self {
        Self(name.to_owned())
    }
}

/// `tile.kernel`. Its parts refer to each other by their positions in these lists.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Kernel {
    /// A word for its kind, which starts its symbol.
    pub family: String,
    pub grid: Grid,
    /// The operands, and then the results.
    pub tensors: Vec<(Name, TensorType)>,
    /// How many of them are operands.
    pub operands: usize,
    /// The tensors that never reach the GPU's memory. Their positions follow the results'.
    pub transients: Vec<(Name, TensorType)>,
    pub views: Vec<View>,
    pub pipelines: Vec<Pipeline>,
    pub buffers: Vec<Buffer>,
    pub prologues: Vec<Prologue>,
    pub epilogues: Vec<Epilogue>,
    pub amax: Option<Amax>,
    pub roles: Vec<Role>,
    /// The name of each variable, counter, accumulator and output, by its number.
    pub names: Vec<Name>,
}

impl Kernel {
    /// A kernel that does nothing yet.
    pub fn new(family: &str, grid: Grid, tensors: Vec<(Name, TensorType)>, operands: usize) -> Self {
        Self {
            family: family.to_owned(),
            grid,
            tensors,
            operands,
            transients: Vec::new(),
            views: Vec::new(),
            pipelines: Vec::new(),
            buffers: Vec::new(),
            prologues: Vec::new(),
            epilogues: Vec::new(),
            amax: None,
            roles: Vec::new(),
            names: vec!["block".into(), "blocks".into()],
        }
    }

    /// The number of a new value.
    pub fn name(&mut self, name: &str) -> usize {
        self.names.push(name.into());
        self.names.len() - 1
    }

    /// An operand, a result or a transient.
    pub fn named_tensor(&self, position: usize) -> &(Name, TensorType) {
        self.tensors.get(position).unwrap_or_else(|| &self.transients[position - self.tensors.len()])
    }

    /// Its type.
    pub fn tensor(&self, position: usize) -> &TensorType {
        &self.named_tensor(position).1
    }

    /// Whether a tensor never reaches the GPU's memory.
    pub fn is_transient(&self, position: usize) -> bool {
        position >= self.tensors.len()
    }

    /// The threads of a block.
    pub fn threads(&self) -> usize {
        32 * self.roles.iter().map(|role| role.kind.warps()).sum::<usize>()
    }

    /// The role that multiplies and stores. A verified kernel has one, and it comes last.
    pub fn consumer(&self) -> &Role {
        &self.roles[self.roles.len() - 1]
    }

    /// Every op of every role, the nested ones too.
    pub fn ops(&self) -> impl Iterator<Item = &TileOp> {
        self.roles.iter().flat_map(|role| Statement::all(&role.body)).map(|statement| &statement.op)
    }

    /// Its `tile.output` ops.
    pub fn outputs(&self) -> impl Iterator<Item = &Output> {
        self.ops().filter_map(|op| if let TileOp::Output(output) = op { Some(output) } else { None })
    }

    /// The output with this number.
    ///
    /// # Panics
    /// If the value is no output.
    pub fn output(&self, id: usize) -> &Output {
        self.outputs().find(|output| output.id == id).expect("the value is an output")
    }
}

/// The blocks that are started.
#[derive(Clone, Copy, Debug)]
pub struct Grid {
    /// How many, or in a persistent grid how many at most.
    pub blocks: usize,
    /// A persistent grid has only the blocks that the GPU holds at once, and a multiple of this many.
    pub persistent: Option<usize>,
    /// The blocks of a cluster, which start together and can write each other's shared memory.
    pub cluster: Option<usize>,
    /// The blocks that a multiprocessor is to have registers for.
    pub occupancy: usize,
}

impl Grid {
    /// The block's number.
    pub fn block(&self) -> Var {
        Var::below(0, self.blocks)
    }

    /// The number of blocks that were started.
    pub fn started(&self) -> Var {
        let least = Index::from(self.persistent.unwrap_or(self.blocks)).constant();
        Var { id: 1, least, most: Index::from(self.blocks).constant(), multiple: least }
    }
}

/// `tile.view`: an operand's elements by coordinates. Outside its sizes there are zeros.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct View {
    pub site: Site,
    pub name: Name,
    pub tensor: usize,
    /// Outermost first.
    pub sizes: Vec<usize>,
    /// In elements.
    pub strides: Vec<usize>,
    /// What one TMA load moves: a size for each dimension, or in im2col mode the pixels and the channels.
    pub tma_box: Option<Vec<usize>>,
    /// In TMA's im2col mode, the windows along each spatial dimension.
    pub windows: Vec<Windows>,
}

impl View {
    /// The lines of a TMA box, and the elements in each.
    pub fn box_shape(&self) -> Option<[usize; 2]> {
        let (&length, outer) = self.tma_box.as_ref()?.split_last()?;
        Some([outer.iter().product(), length])
    }
}

/// The windows that an im2col load walks over, along one dimension.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Windows {
    pub count: usize,
    /// Where the first one starts.
    pub start: i64,
    pub stride: usize,
}

impl Windows {
    /// Where the last one starts.
    pub fn last(&self) -> i64 {
        self.start + ((self.count - 1) * self.stride) as i64
    }

    /// The offsets of the first window from the start of a dimension of this size, and of the last from its end.
    pub fn corners(&self, size: usize) -> [i64; 2] {
        [self.start, self.last() - (size as i64 - 1)]
    }

    /// The values that a corner or a tap's offset can have, since this many dimensions share 16 bits for each.
    pub fn range(dimensions: usize) -> i64 {
        1 << (16 / dimensions.max(1))
    }
}

/// `tile.pipeline`: a ring of stages in shared memory.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Pipeline {
    pub site: Site,
    pub name: Name,
    pub stages: usize,
    pub engine: Engine,
}

/// What fills a pipeline.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    /// TMA. Each stage has a barrier for being full and one for being empty.
    Tma {
        /// The warpgroups that release each stage.
        consumers: usize,
    },
    /// `cp.async`, by all threads.
    CpAsync,
}

/// `tile.buffer`: rows of A or of B in shared memory, each with some elements of K.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Buffer {
    pub site: Site,
    pub name: Name,
    /// The pipeline whose every stage has one. Without it there is just one.
    pub pipeline: Option<usize>,
    pub rows: usize,
    pub k: usize,
    pub element: ElementType,
    /// Whether lines run along the rows (MN-major), and not along K.
    pub transposed: bool,
    /// The bytes of a swizzled line. Without it lines are padded, so that neighbours start in different banks.
    pub swizzle: Option<usize>,
}

/// `tile.prologue`: what an operand's elements become once they are loaded.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Prologue {
    pub site: Site,
    pub name: Name,
    pub tensor: usize,
    /// The tensors behind the map's operands.
    pub operands: Vec<usize>,
    /// Its formula takes the loaded element first.
    pub map: Map,
}

/// `tile.epilogue`: how accumulators become elements of a result.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Epilogue {
    pub site: Site,
    pub name: Name,
    pub result: usize,
    /// The shape in which outputs give their coordinates.
    pub sizes: Vec<usize>,
    /// The tensors behind the map's operands.
    pub operands: Vec<usize>,
    /// The positions among those of the transients, which come from registers.
    pub held: Vec<usize>,
    /// Without it an accumulator is only rounded.
    pub map: Option<Map>,
    pub reductions: Vec<Reduction>,
}

impl Epilogue {
    /// How many of the sizes count the rows of a result. The others make up its last dimension.
    pub fn row_dims(&self, result: &TensorType) -> Option<usize> {
        let width = *result.shape.last()?;
        (0..self.sizes.len()).rfind(|&first| self.sizes[first..].iter().product::<usize>() == width)
    }
}

/// `tile.reduction`: for each column, the sum of a function of all that an epilogue stores there.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Reduction {
    pub site: Site,
    pub result: usize,
    pub formula: Formula,
    /// Whether the sum is divided by the number of rows.
    pub is_mean: bool,
}

/// `tile.amax`: the largest magnitude of a function of what an epilogue takes, over all that it stores.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Amax {
    pub site: Site,
    pub epilogue: usize,
    pub result: usize,
    /// It has the arguments of the epilogue's.
    pub formula: Formula,
}

/// `tile.role`: the program of some of a block's warps.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Role {
    pub site: Site,
    pub kind: RoleKind,
    /// What each thread changes its registers to.
    pub registers: Option<usize>,
    pub body: Vec<Statement>,
}

/// Who runs a role.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum RoleKind {
    /// One thread of a warpgroup.
    Producer,
    /// Each of some warpgroups by itself. The variable is its number.
    Consumer(Var),
    /// All warps together. They cut each accumulator into this many parts along M and along N.
    Block([usize; 2]),
}

impl RoleKind {
    /// How many run the role independently.
    pub fn agents(self) -> usize {
        match self {
            Self::Consumer(warpgroup) => warpgroup.extent(),
            _ => 1,
        }
    }

    /// The warps that it takes.
    pub fn warps(self) -> usize {
        match self {
            Self::Block([m, n]) => m * n,
            _ => 4 * self.agents(),
        }
    }
}
