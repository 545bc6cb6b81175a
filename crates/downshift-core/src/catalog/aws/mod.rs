mod id;
mod kind;
mod resource_types;
mod site;

pub use id::AwsId;
pub use kind::AwsKind;
pub use resource_types::{
    KARPENTERS_PROFILE, LEADING_DHCP, LEADING_VPC, LEFT_ENDPOINT, LENT_ROLE, OIDC_DISCOVERY,
    OPERATORS_DOCUMENT, TYPES, WORKERS_ROLE,
};
pub use site::AwsSite;
pub(super) use site::operators_bucket;
