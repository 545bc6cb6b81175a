//! From an admitted request to the code that answers it.

use std::time::Duration;

use serde_json::json;

use crate::access::Grants;
use crate::id::{self, key};
use crate::message::Request;
use crate::providers::check_api_version;
use crate::world::World;
use crate::{ArmError, Fault, Kind, Method, Principal, Reply};

/// For this long after a disk has gone, ARM still passes a GET on to Compute.
/// Recorded in Azure/azure-service-operator
/// `v2/internal/controllers/recordings/Test_Compute_Disk_CRUD.yaml`. The period is made up.
const DISK_LINGERS: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Route {
    Subscription,
    Provider,
    Poll { by_location: bool },
    Item,
    List,
    Unknown,
}

impl Route {
    pub fn of(request: &Request) -> Route {
        let segments: Vec<&str> = request.key.split('/').skip(3).collect();
        match segments[..] {
            _ if segments.contains(&"") => Route::Unknown,
            [] => Route::Subscription,
            ["providers", _] => Route::Provider,
            ["operationresults", _]
            | ["providers", _, "locations", _, "operationresults", _]
            | [_, _, "providers", _, "privatednsoperationresults", _] => {
                Route::Poll { by_location: true }
            }
            [
                "providers",
                _,
                "locations",
                _,
                "operations" | "diskoperations",
                _,
            ]
            | [_, _, "providers", _, "privatednsoperationstatuses", _] => Route::Poll {
                by_location: request.parameter("monitor").is_some(),
            },
            ["resourcegroups"] | ["resources"] | ["resourcegroups", _, "resources"] => Route::List,
            ["resourcegroups", _] => Route::Item,
            ["providers", _, _, ..] | ["resourcegroups", _, "providers", _, _, ..] => {
                if segments.len().is_multiple_of(2) {
                    Route::Item
                } else {
                    Route::List
                }
            }
            _ => Route::Unknown,
        }
    }
}

/// A request whose caller is known.
pub(crate) struct Call<'a> {
    pub request: &'a Request,
    pub route: Route,
    pub caller: &'a Principal,
    pub grants: Grants,
    pub faults: &'a [Fault],
    pub endpoint: &'a str,
}

impl Call<'_> {
    pub fn link_origin(&self) -> &str {
        let foreign = self.faults.iter().find_map(|fault| match fault {
            Fault::ForeignLinks(origin) => Some(origin.trim_end_matches('/')),
            _ => None,
        });
        foreign.unwrap_or(self.endpoint)
    }

    pub fn require(&self, allowed: bool) -> Result<(), Reply> {
        if allowed {
            Ok(())
        } else {
            Err(ArmError::AuthorizationFailed.reply(&self.request.path))
        }
    }
}

impl World {
    pub(crate) fn serve(&mut self, call: &Call) -> Result<Reply, Reply> {
        let request = call.request;
        check_api_version(request, call.route == Route::Item)?;
        match call.route {
            Route::Unknown => Err(ArmError::UnknownNotFound.reply(&request.path)),
            Route::Item if request.method == Method::DELETE => self.guarded_delete(call),
            Route::Item if request.method == Method::HEAD => Ok(Reply::empty(
                self.get(call).map_or_else(|error| error.status, |_| 204),
            )),
            // The emulator's own refusal.
            _ if request.method != Method::GET => Err(Reply::gateway_error(
                405,
                "MethodNotAllowed",
                "The emulator only reads, and deletes single resources.",
            )),
            Route::Item => self.get(call),
            Route::List => self.list(call),
            Route::Poll { by_location } => self.poll(call, by_location),
            Route::Provider => {
                call.require(call.grants.may_read(&self.scope))?;
                self.provider(id::name(&request.path))
            }
            Route::Subscription => {
                // A role anywhere in it makes it visible, so this proves no right to read all of it.
                call.require(call.grants.may_read_part_of(&self.scope))?;
                // Not checked against a source.
                let body = json!({
                    "id": self.scope,
                    "subscriptionId": id::name(&self.scope),
                    "tenantId": call.caller.tenant_id(),
                    "displayName": "Emulated",
                    "state": self.settings.state,
                });
                Ok(Reply::json(200, &body))
            }
        }
    }

    fn get(&self, call: &Call) -> Result<Reply, Reply> {
        let request = call.request;
        call.require(call.grants.may_read(&request.key))?;
        self.check_group_exists(request)?;
        self.check_parent_exists(request)?;
        match self.resources.get(&request.key) {
            Some(stored) if stored.spec.kind == Kind::Group => {
                Ok(Reply::json(200, &self.render_brief(stored, request)))
            }
            Some(stored) => Ok(Reply::json(200, &self.render(stored))),
            None => Err(self.not_found(request)),
        }
    }

    fn not_found(&self, request: &Request) -> Reply {
        let just_removed = || {
            let since = self.clock.now() - DISK_LINGERS;
            self.removals
                .iter()
                .rev()
                .take_while(|removal| removal.time > since)
                .any(|removal| key(&removal.id) == request.key)
        };
        match Kind::of(&request.key) {
            // Reported in hashicorp/terraform-provider-azurerm#9379.
            Kind::RoleAssignment => Reply::error(
                404,
                "RoleAssignmentNotFound",
                "The role assignment is not found.",
            ),
            // No recording or report was found.
            Kind::Lock => Reply::error(404, "LockNotFound", "The lock could not be found."),
            Kind::Disk if just_removed() => ArmError::NotFound.reply(&request.path),
            // Recorded in kubernetes-sigs/cloud-provider-azure
            // `pkg/azclient/virtualnetworklinkclient/testdata/AZURECLOUD.yaml`.
            Kind::VnetLink => ArmError::ResourceNotFound.reply(&request.path),
            _ if id::top_level(&request.key) == Some(&request.key) => {
                ArmError::ResourceNotFound.reply(&request.path)
            }
            _ => ArmError::NotFound.reply(&request.path),
        }
    }

    fn guarded_delete(&mut self, call: &Call) -> Result<Reply, Reply> {
        let request = call.request;
        let kind = Kind::of(&request.key);
        call.require(call.grants.may_change(&request.key, kind))?;
        self.check_deny_assignments(request, call.caller)?;
        self.check_group_exists(request)?;
        let group = id::group(&request.key).and_then(|group| self.resources.get(group));
        if kind != Kind::Group && group.is_some_and(|group| group.deleting.is_some()) {
            return Err(ArmError::ResourceGroupBeingDeleted.reply(&request.path));
        }
        self.check_locks(&request.path)?;
        self.check_parent_exists(request)?;
        self.delete(call)
    }

    pub(crate) fn check_group_exists(&self, request: &Request) -> Result<(), Reply> {
        match id::group(&request.key) {
            Some(group) if !self.resources.contains_key(group) => {
                Err(ArmError::ResourceGroupNotFound.reply(&request.path))
            }
            _ => Ok(()),
        }
    }

    fn check_parent_exists(&self, request: &Request) -> Result<(), Reply> {
        match id::top_level(&request.key) {
            Some(parent) if parent != request.key && !self.resources.contains_key(parent) => {
                Err(ArmError::ParentResourceNotFound.reply(&request.path))
            }
            _ => Ok(()),
        }
    }
}
