mod id;
mod resource_types;

pub use id::{AwsId, AwsKind, AwsSite};
pub use resource_types::TYPES;
