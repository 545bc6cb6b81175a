//! Resources as ARM spells them in JSON.
//!
//! Where each is recorded:
//! - VMs, disks and NICs: kubernetes-sigs/cloud-provider-azure
//!   `pkg/azclient/{virtualmachine,disk,interface}client/testdata/AZURECLOUD.yaml`.
//! - Lists of groups, resources, record sets and locks: cloud-custodian/cloud-custodian
//!   `tools/c7n_azure/tests_azure/cassettes/`.
//!
//! The rest were not compared with a recording. Their fields are in each `models_serde.go` in
//! openshift/hypershift `vendor/github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/`. Sizes,
//! addresses and the names of a resource's parts are made up.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::id::{self, key};
use crate::message::Request;
use crate::world::{Stored, World};
use crate::{Kind, Resource};

pub(crate) const REGION: &str = "eastus";
const SKU: &str = "Premium_LRS";
const DISK_GIB: u64 = 120;

/// A region's VM sizes: `VirtualMachineSize` in the SDK. The number in a name need not be its cores.
pub(crate) fn vm_sizes() -> Value {
    let sizes = [
        ("Standard_D4s_v3", 4, 16),
        ("Standard_D8s_v3", 8, 32),
        ("Standard_DS3_v2", 4, 14),
    ];
    let size = |(name, cores, gib)| json!({"name": name, "numberOfCores": cores, "memoryInMB": gib * 1024});
    json!({"value": sizes.map(size)})
}

/// With ARM's seven fraction digits.
pub(crate) fn time_text(time: Timestamp) -> String {
    format!("{time:.7}").replace('Z', "+00:00")
}

impl World {
    /// The spelling changes from one request to the next, and between an id and its references.
    /// Two spellings of one group are recorded in `ArmResourceTest.common.json`, among those
    /// cassettes.
    fn spell(&self, id: &str) -> String {
        id::respell(id, self.journal.len() + id.len())
    }

    fn reference(&self, id: &str) -> Value {
        json!({"id": self.spell(id)})
    }

    fn first_used(&self, spec: &Resource, kind: Kind) -> Option<Value> {
        spec.used(kind).next().map(|id| self.reference(id))
    }

    fn references_from_users(&self, spec: &Resource, kind: Kind) -> Vec<Value> {
        self.users(&key(&spec.id))
            .filter(|user| user.spec.kind == kind)
            .map(|user| self.reference(&user.spec.id))
            .collect()
    }

    fn ip_configurations_using(&self, spec: &Resource) -> Vec<Value> {
        let configuration = |user: &Stored| match user.spec.kind {
            Kind::LoadBalancer => format!("{}/frontendIPConfigurations/frontend0", user.spec.id),
            _ => format!("{}/ipConfigurations/ipConfig0", user.spec.id),
        };
        self.users(&key(&spec.id))
            .map(|user| self.reference(&configuration(user)))
            .collect()
    }

    fn rendered_children(&self, spec: &Resource, kind: Kind) -> Vec<Value> {
        self.children(&key(&spec.id), kind)
            .map(|child| self.render(child))
            .collect()
    }

    /// The fields outside `properties`.
    fn envelope(&self, spec: &Resource) -> Value {
        let mut body =
            json!({"id": self.spell(&spec.id), "name": spec.name(), "type": id::type_of(&spec.id)});
        if !spec.kind.is_extension() && id::top_level(&spec.id).is_none_or(|top| top == spec.id) {
            let global = matches!(spec.kind, Kind::DnsZone | Kind::PrivateDnsZone);
            body["location"] = if global { "global" } else { REGION }.into();
        }
        if !spec.tags.is_empty() && !matches!(spec.kind, Kind::Record | Kind::PrivateRecord) {
            body["tags"] = json!(spec.tags);
        }
        if matches!(spec.kind, Kind::Disk | Kind::StorageAccount) {
            body["sku"] = json!({"name": SKU, "tier": "Premium"});
        }
        if spec.kind == Kind::StorageAccount {
            body["kind"] = "BlockBlobStorage".into();
            body["tags"] = json!(spec.tags);
        }
        let vm = || {
            self.users(&key(&spec.id))
                .next()
                .filter(|_| spec.kind == Kind::Disk)
                .map(|vm| &vm.spec.id)
        };
        if let Some(manager) = spec.managed_by.as_ref().or_else(vm) {
            body["managedBy"] = self.spell(manager).into();
        }
        body
    }

    /// As an entry of the list of all resources.
    pub(crate) fn render_brief(&self, stored: &Stored, request: &Request) -> Value {
        let mut body = self.envelope(&stored.spec);
        for field in ["createdTime", "changedTime"] {
            if let Some(created) = stored.spec.created.filter(|_| request.expands(field)) {
                body[field] = time_text(created).into();
            }
        }
        if stored.spec.kind == Kind::Group {
            body["properties"] = json!({"provisioningState": state(stored)});
        } else if request.expands("provisioningState") {
            body["provisioningState"] = state(stored).into();
        }
        body
    }

    /// As an entry of the list of VMs with `statusOnly=true`: `VirtualMachineInstanceView` in the SDK.
    pub(crate) fn render_status(&self, stored: &Stored) -> Value {
        let power = match stored.spec.is_deallocated {
            true => "deallocated",
            false => "running",
        };
        let statuses = json!([
            {"code": "ProvisioningState/succeeded", "level": "Info"},
            {"code": format!("PowerState/{power}"), "level": "Info"},
        ]);
        let mut body = self.envelope(&stored.spec);
        body["properties"] = json!({"instanceView": {"statuses": statuses}});
        body
    }

    pub(crate) fn render(&self, stored: &Stored) -> Value {
        let mut body = self.envelope(&stored.spec);
        let mut properties = self.properties(stored);
        if !stored.spec.kind.is_extension() {
            properties["provisioningState"] = state(stored).into();
        }
        for (name, value) in &stored.spec.properties {
            properties[name] = value.clone();
        }
        body["properties"] = properties;
        body["etag"] = json!(stored.etag);
        if stored.spec.kind == Kind::Nic {
            body["kind"] = "Regular".into();
        }
        drop_nulls(&mut body);
        body
    }

    fn properties(&self, stored: &Stored) -> Value {
        let spec = &stored.spec;
        let created = spec.created.map(time_text);
        match spec.kind {
            Kind::Vm => json!({
                "vmId": stored.uid,
                "timeCreated": created,
                "hardwareProfile": {"vmSize": "Standard_D4s_v3"},
                "availabilitySet": self.first_used(spec, Kind::AvailabilitySet),
                "storageProfile": self.storage_profile(spec),
                "networkProfile": {
                    "networkInterfaces": spec.used(Kind::Nic).map(|nic| self.reference(nic)).collect::<Value>(),
                },
            }),
            Kind::Disk => json!({
                "uniqueId": stored.uid,
                "timeCreated": created,
                "diskSizeGB": DISK_GIB,
                "diskSizeBytes": DISK_GIB << 30,
                "diskIOPSReadWrite": 500,
                "diskMBpsReadWrite": 100,
                "encryption": {"type": "EncryptionAtRestWithPlatformKey"},
                "networkAccessPolicy": "DenyAll",
                "publicNetworkAccess": "Disabled",
                "creationData": {"createOption": "Empty"},
                "diskState": if self.users(&key(&spec.id)).next().is_some() { "Attached" } else { "Unattached" },
            }),
            Kind::AvailabilitySet => {
                json!({"virtualMachines": self.references_from_users(spec, Kind::Vm)})
            }
            Kind::Record | Kind::PrivateRecord => {
                let zone = id::name(id::above(&spec.id, 2));
                let fqdn = if spec.name() == "@" {
                    format!("{zone}.")
                } else {
                    format!("{}.{zone}.", spec.name())
                };
                json!({"fqdn": fqdn, "targetResource": {}, "metadata": (!spec.tags.is_empty()).then_some(&spec.tags)})
            }
            Kind::DnsZone => {
                json!({
                    "zoneType": "Public",
                    "maxNumberOfRecordSets": 10_000,
                    "numberOfRecordSets": self.children(&key(&spec.id), Kind::Record).count(),
                })
            }
            Kind::PrivateDnsZone => {
                json!({"numberOfVirtualNetworkLinks": self.children(&key(&spec.id), Kind::VnetLink).count()})
            }
            Kind::VnetLink => {
                json!({
                    "virtualNetwork": self.first_used(spec, Kind::Vnet),
                    "registrationEnabled": false,
                    "virtualNetworkLinkState": "Completed",
                })
            }
            Kind::RoleAssignment => json!({
                "scope": self.spell(id::scope(&spec.id)),
                "principalId": spec.uses.first(),
                "principalType": "ServicePrincipal",
                "createdOn": created,
                "roleDefinitionId": spec.role.map(|role| role.definition_id(&self.scope)),
            }),
            Kind::DenyAssignment => json!({
                "scope": self.spell(id::scope(&spec.id)),
                "permissions": [{"actions": ["*"], "notActions": ["*/read"]}],
                "principals": [{"id": uuid::Uuid::nil().to_string(), "type": "SystemDefined"}],
                "excludePrincipals": spec.uses.iter().map(|id| json!({"id": id})).collect::<Value>(),
            }),
            kind if kind.is_network() => {
                let mut properties = self.network_properties(stored);
                properties["resourceGuid"] = stored.uid.as_str().into();
                properties
            }
            _ => json!({}),
        }
    }

    fn storage_profile(&self, vm: &Resource) -> Value {
        let attached = |disk: &str| {
            json!({
                "name": id::name(disk),
                "managedDisk": {"id": self.spell(disk), "storageAccountType": SKU},
                "diskSizeGB": DISK_GIB,
                "createOption": "Attach",
                "caching": "ReadOnly",
                "deleteOption": "Detach",
            })
        };
        let ephemeral = || json!({"name": format!("{}_OSDisk", vm.name()), "diffDiskSettings": {"option": "Local"}});
        let mut os_disk = vm.os_disk.as_deref().map_or_else(ephemeral, attached);
        os_disk["osType"] = "Linux".into();
        os_disk["createOption"] = "FromImage".into();
        let data_disks = vm
            .used(Kind::Disk)
            .filter(|disk| vm.os_disk.as_deref() != Some(disk))
            .enumerate()
            .map(|(lun, disk)| {
                let mut entry = attached(disk);
                entry["lun"] = lun.into();
                entry
            });
        json!({"osDisk": os_disk, "dataDisks": data_disks.collect::<Value>()})
    }

    fn network_properties(&self, stored: &Stored) -> Value {
        let spec = &stored.spec;
        let subnet = self.first_used(spec, Kind::Subnet);
        let part = |collection: &str, name: &str, mut properties: Value| {
            properties["provisioningState"] = state(stored).into();
            json!({
                "name": name,
                "type": format!("{}/{collection}", id::type_of(&spec.id)),
                "etag": stored.etag,
                "id": self.spell(&format!("{}/{collection}/{name}", spec.id)),
                "properties": properties,
            })
        };
        let parts_of_balancers = |suffix: &str| {
            let parts: Vec<_> = spec
                .used(Kind::LoadBalancer)
                .map(|balancer| self.reference(&format!("{balancer}/{suffix}")))
                .collect();
            (!parts.is_empty()).then_some(parts)
        };
        match spec.kind {
            Kind::Nic => json!({
                "virtualMachine": self.references_from_users(spec, Kind::Vm).first(),
                "networkSecurityGroup": self.first_used(spec, Kind::Nsg),
                "ipConfigurations": [part("ipConfigurations", "ipConfig0", json!({
                    "primary": true,
                    "privateIPAddress": "192.0.2.4",
                    "privateIPAddressVersion": "IPv4",
                    "privateIPAllocationMethod": "Dynamic",
                    "subnet": subnet,
                    "publicIPAddress": self.first_used(spec, Kind::PublicIp),
                    "loadBalancerBackendAddressPools": parts_of_balancers("backendAddressPools/pool"),
                }))],
                "nicType": "Standard",
                "dnsSettings": {"dnsServers": [], "appliedDnsServers": [], "internalDomainNameSuffix": "internal.example"},
                "hostedWorkloads": [],
                "tapConfigurations": [],
                "auxiliaryMode": "None",
                "auxiliarySku": "None",
                "allowPort25Out": false,
                "defaultOutboundConnectivityEnabled": false,
                "disableTcpStateTracking": false,
                "enableAcceleratedNetworking": true,
                "enableIPForwarding": false,
                "vnetEncryptionSupported": false,
            }),
            Kind::PublicIp => {
                json!({"ipConfiguration": self.ip_configurations_using(spec).first()})
            }
            Kind::LoadBalancer => {
                let public = spec
                    .used(Kind::PublicIp)
                    .map(|ip| json!({"publicIPAddress": self.reference(ip)}));
                let frontends = public
                    .chain(subnet.map(|subnet| json!({"subnet": subnet})))
                    .enumerate()
                    .map(|(number, properties)| {
                        part(
                            "frontendIPConfigurations",
                            &format!("frontend{number}"),
                            properties,
                        )
                    });
                json!({"frontendIPConfigurations": frontends.collect::<Value>()})
            }
            Kind::Vnet => json!({"subnets": self.rendered_children(spec, Kind::Subnet)}),
            Kind::Subnet => {
                json!({
                    "networkSecurityGroup": self.first_used(spec, Kind::Nsg),
                    "ipConfigurations": self.ip_configurations_using(spec),
                })
            }
            Kind::Nsg => {
                json!({
                    "subnets": self.references_from_users(spec, Kind::Subnet),
                    "networkInterfaces": self.references_from_users(spec, Kind::Nic),
                })
            }
            Kind::PrivateEndpoint => {
                let connections = spec.used(Kind::PrivateLinkService).map(|service| {
                    part(
                        "privateLinkServiceConnections",
                        spec.name(),
                        json!({"privateLinkServiceId": self.spell(service)}),
                    )
                });
                json!({"subnet": subnet, "privateLinkServiceConnections": connections.collect::<Value>()})
            }
            Kind::PrivateLinkService => json!({
                "ipConfigurations": [part("ipConfigurations", "ipConfig0", json!({"subnet": subnet}))],
                "loadBalancerFrontendIpConfigurations": parts_of_balancers("frontendIPConfigurations/frontend0"),
                "privateEndpointConnections": self.rendered_children(spec, Kind::EndpointConnection),
            }),
            _ => {
                json!({
                    "privateEndpoint": self.first_used(spec, Kind::PrivateEndpoint),
                    "privateLinkServiceConnectionState": {"status": "Approved"},
                })
            }
        }
    }
}

fn state(stored: &Stored) -> &'static str {
    if stored.deleting.is_some() {
        "Deleting"
    } else {
        "Succeeded"
    }
}

/// ARM leaves out what it has no value for.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}
