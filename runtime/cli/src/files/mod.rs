//! Tensors in files: `.npy`, `.npz` and safetensors.

mod array;
mod numpy;
mod safetensors;

pub use array::Array;

use anyhow::{Context, Result, bail, ensure};
use array::DataType;
use bytes::Bytes;
use convoy_semantics::{Port, Tensor};
use itertools::Itertools;
use std::path::Path;

/// The arrays in a file, in its order. The contents decide the format, not the extension.
pub fn read(path: impl AsRef<Path>) -> Result<Vec<Array>> {
    let path = path.as_ref();
    let read = || {
        let file = Bytes::from(std::fs::read(path)?);
        if file.starts_with(numpy::MAGIC) {
            Ok(vec![numpy::read_npy(&path.file_stem().unwrap_or_default().to_string_lossy(), file)?])
        } else if file.starts_with(b"PK\x03\x04") || file.starts_with(b"PK\x05\x06") {
            numpy::read_npz(&file)
        } else if file.get(8) == Some(&b'{') {
            safetensors::read(&file)
        } else {
            bail!("it is not a .npy, .npz or safetensors file")
        }
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// The array for each argument, given the arguments' names.
///
/// An argument takes the array of its name. The others take the remaining arrays by position, which is the number
/// in names such as `arr_0`, and otherwise the order in the files.
pub fn assign<'a>(arrays: &'a [Array], names: &[Option<&str>]) -> Result<Vec<&'a Array>> {
    let mut left = arrays.iter().collect_vec();
    let mut take = |name: &str| Some(left.remove(left.iter().position(|array| array.name == name)?));
    let named = names.iter().map(|name| take((*name)?)).collect_vec();
    if let Some(twice) =
        left.iter().find(|array| names.iter().filter(|name| **name == Some(&array.name)).count() == 1)
    {
        bail!("two arrays are named {:?}", twice.name);
    }
    let open = named.iter().positions(Option::is_none).collect_vec();
    let listed = |arrays: &[&Array]| arrays.iter().map(|array| format!("{:?}", array.name)).join(", ");
    let wanted = || open.iter().map(|&index| label(index, names[index])).join(", ");
    if !open.is_empty() {
        ensure!(!left.is_empty(), "there is no array for argument {}", wanted());
        ensure!(
            left.len() == open.len(),
            "cannot match {} arrays ({}) to {} arguments ({})",
            left.len(),
            listed(&left),
            open.len(),
            wanted()
        );
        let number = |array: &&Array| array.name.strip_prefix("arr_")?.parse::<usize>().ok();
        if left.iter().all(|array| number(array).is_some()) && left.iter().map(number).all_unique() {
            left.sort_by_key(number);
        } else {
            ensure!(
                left.iter().filter(|array| !array.ordered).count() <= 1,
                "safetensors keeps no order, so name the arrays ({}) after the arguments ({}), or arr_0, arr_1, …",
                listed(&left),
                wanted()
            );
        }
    }
    let mut left = left.into_iter();
    Ok(named.into_iter().filter_map(|array| array.or_else(|| left.next())).collect())
}

/// A program's arguments, from arrays of just their types.
pub fn to_inputs(arrays: &[Array], ports: &[Port]) -> Result<Vec<Tensor>> {
    let names = ports.iter().map(|port| port.name.as_deref()).collect_vec();
    let assigned = assign(arrays, &names)?.into_iter().zip(ports).enumerate();
    let convert = |(index, (array, port)): (usize, (&Array, &Port))| {
        array.to_tensor(port).with_context(|| format!("argument {}", label(index, names[index])))
    };
    assigned.map(convert).collect()
}

fn label(index: usize, name: Option<&str>) -> String {
    name.map_or_else(|| index.to_string(), |name| format!("{name:?}"))
}

/// Writes results in order, whole or not at all: as `.npy` or safetensors if the path ends so, and else as `.npz`.
pub fn write(path: impl AsRef<Path>, ports: &[Port], results: &[Tensor]) -> Result<()> {
    let path = path.as_ref();
    // An archive cannot hold a name twice.
    let own_name = |port: &Port| port.name.clone().filter(|name| is_inert(name));
    let names = ports.iter().enumerate().map(|(index, port)| (format!("arr_{index}"), own_name(port)));
    let (numbered, own): (Vec<_>, Vec<_>) =
        names.map(|(numbered, own)| (numbered.clone(), own.unwrap_or(numbered))).unzip();
    let names = if own.iter().all_unique() { own } else { numbered };
    let arrays = itertools::izip!(names, ports, results).map(|(name, port, result)| {
        Array::new(name, DataType::of(port), result.ty().shape.clone(), result.bytes().clone())
    });
    let arrays = arrays.collect_vec();
    let contents = match (path.extension().and_then(|extension| extension.to_str()), &arrays[..]) {
        (Some("npy"), [array]) => {
            let mut contents = Vec::new();
            numpy::write_npy(array, &mut contents).map(|()| contents)
        }
        (Some("npy"), _) => {
            Err(anyhow::anyhow!("a .npy file cannot hold {} results: use .npz", arrays.len()))
        }
        (Some("safetensors"), _) => safetensors::write(&arrays),
        _ => numpy::write_npz(&arrays),
    };
    convoy_bundle::write_whole(path, contents.with_context(|| format!("cannot write {}", path.display()))?)
}

/// Whether a name means nothing special as an archive's entry: unpacking it stays in the folder, and safetensors
/// does not reserve it.
fn is_inert(name: &str) -> bool {
    const LONGEST: usize = 4096;
    name.len() <= LONGEST
        && name != "__metadata__"
        && !name.contains(|letter: char| letter.is_control() || letter == '\\')
        && name.split('/').all(|part| !matches!(part, "" | "." | ".."))
}

/// A result in one line: its name, its type and its first values.
pub fn describe(index: usize, port: &Port, result: &Tensor) -> String {
    const SHOWN: usize = 8;
    let (data_type, ty) = (DataType::of(port), result.ty());
    let values = result.values().take(SHOWN).map(|value| match data_type {
        DataType::Known { unsigned: true, .. } => {
            (value.as_i64() as u64 & u64::MAX >> (64 - ty.element.bits())).to_string()
        }
        _ if ty.element.is_float() && ty.element.bits() < 64 => (value.as_f64() as f32).to_string(),
        _ => value.to_string(),
    });
    let values = values.chain((ty.count() > SHOWN).then(|| "…".into())).join(", ");
    format!("result {}: {data_type}{:?} = [{values}]", label(index, port.name.as_deref()), ty.shape)
}
