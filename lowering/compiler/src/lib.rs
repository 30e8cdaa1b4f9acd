//! Convoy's pipelines, from conv IR to a bundle.
