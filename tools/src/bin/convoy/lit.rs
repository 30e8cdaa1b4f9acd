//! The head of a lit test that fails until a fault is fixed.

use crate::compile::Backend;
use clap::ValueEnum;
use convoy_compiler::Options;
use std::fmt::Display;
use std::path::Path;

/// The flags that give these options again.
pub fn flags(backend: Backend, options: &Options) -> Vec<String> {
    let Options { machine, candidates, symmetric_padding, .. } = options;
    let switch = |is_set: bool, name: &str| is_set.then(|| format!("--{name}"));
    let flags = [
        backend.to_possible_value().map(|backend| format!("--backend={}", backend.get_name())),
        (backend != Backend::Interp && backend != Backend::Cpu)
            .then(|| format!("--target={}", machine.target)),
        options.pipeline.map(|passes| format!("--pipeline={passes}")),
        candidates.map(|count| format!("--candidates={count}")),
        switch(*symmetric_padding, "symmetric-padding"),
        switch(machine.allow_tf32, "allow-tf32"),
        switch(machine.allow_nondeterministic, "allow-nondeterministic"),
        switch(machine.no_dependent_launch, "no-dependent-launch"),
    ];
    flags.into_iter().flatten().collect()
}

/// The flags as a shell reads them in a test at this path, from wherever lit runs it.
pub fn words(flags: &[String], test: Option<&Path>) -> String {
    let folder = test.and_then(|test| std::path::absolute(test).ok()?.parent()?.canonicalize().ok());
    let relocated = |after: &str| {
        let (name, rest) = after.split_at(after.find([' ', '}']).unwrap_or(after.len()));
        let path = Path::new(name).canonicalize().unwrap_or_else(|_| name.into());
        let beside =
            folder.as_ref().and_then(|folder| Some(Path::new("%S").join(path.strip_prefix(folder).ok()?)));
        format!("file={}{rest}", beside.unwrap_or(path).display())
    };
    let word = |flag: &String| {
        let flag = flag.replace(char::is_whitespace, " ");
        let mut parts = flag.split("file=");
        let flag: String = parts.next().map(str::to_owned).into_iter().chain(parts.map(relocated)).collect();
        let is_plain = flag.chars().all(|letter| letter.is_alphanumeric() || "-_=,".contains(letter));
        if is_plain { flag } else { format!("'{}'", flag.replace('\'', r"'\''")) }
    };
    flags.iter().map(word).collect::<Vec<_>>().join(" ")
}

/// A RUN line, and the fault as a comment.
pub fn test(command: &str, fault: impl Display) -> String {
    let comment: String = fault.to_string().lines().map(|line| format!("// {line}\n")).collect();
    format!("// RUN: {command}\n\n{comment}\n")
}
