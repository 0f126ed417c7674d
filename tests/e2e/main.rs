//! End-to-end tests. Those marked `ignore` need the tools that `tests/run.sh` installs.
#![cfg(unix)]

mod access;
mod api;
mod bad_input;
mod cargo;
mod cmake;
mod commands;

mod damage;
mod databases;
mod debug;
mod docs;
mod doctor;
mod faults;
mod installing;
mod left_fat;
mod loose;
mod manifest;
mod merge;
mod ownership;
mod packages;
mod properties;
mod prune;
mod publishing;
mod released;
mod reruns;
mod resolver;
mod rocm;
mod runtime;
mod shared;
mod support;
mod target_names;
mod tidy;
mod trees;
mod unpack;
mod verify;
mod wheels;
mod windows;
mod zoo;
