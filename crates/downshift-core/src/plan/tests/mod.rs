//! The planner's behaviour, on worlds made of JSON: examples by rung, and the promises on any world.

mod advice;
mod closing;
mod dead_end;
mod finish;
mod force;
mod forecast;
mod handover;
mod objects;
mod opening;
mod promises;
mod refusal;
mod repair;
mod wait;
mod world;
