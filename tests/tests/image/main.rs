//! Checks images: how archives are read, what the store keeps, and what root inside can and cannot do.

mod bad_archives;
mod formats;
mod guards;
mod host;
mod host_owners;
mod layer;
mod layers;
mod layout;
mod links;
mod live;
mod mounts;
mod named_paths;
mod properties;
mod set_id;
mod settings;
mod store;
mod store_faults;
mod workspaces;
