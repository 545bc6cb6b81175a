//! Reads a whole account for `leaks scan`.

use downshift_core::aws::scan::{Listing, Pointer, owners};
use downshift_core::aws::sweep::Tagged;
use downshift_core::aws::{AwsKind, AwsSite, dns};
use futures::{StreamExt, TryStreamExt, stream};

use crate::inventory::{AT_ONCE, REGIONAL};
use crate::place::Place;
use crate::port::{By, Found};
use crate::{Aws, AwsError};

use AwsKind::*;

/// A sweep finds these through their cluster. They may be all that is left in a customer's VPC.
const BESIDES: [AwsKind; 2] = [Interface, EndpointService];

type Exists<'a> = &'a (dyn Fn(&str) -> bool + Sync);

fn keep(listing: &mut Listing, at: &Place, kind: AwsKind, found: Found, exists: Exists) {
    let Found { id, attributes, .. } = found;
    match kind {
        // A record spells its target in lower case.
        ClassicBalancer | Balancer => {
            (listing.balancers).insert((at.region.clone(), attributes.name.to_lowercase()));
        }
        Vpc => {
            listing.vpcs.insert(id.clone());
        }
        Volume if attributes.tag("CSIVolumeName").is_some() => {
            let is_loose = attributes.linked(Instance).next().is_none();
            listing.unattributed_disks += usize::from(is_loose && owners(&attributes).is_empty());
        }
        // It goes with whatever it is attached to.
        Interface if attributes.is_taken => return,
        _ => {}
    }
    if owners(&attributes).iter().any(|it| !exists(it)) {
        listing.tagged.push(Tagged {
            kind,
            id,
            region: Some(at.region.clone()),
            attributes,
        });
    }
}

impl Aws {
    /// All that has the tag of a cluster that does not exist, and the records that point at load
    /// balancers. Fails if any list does.
    pub async fn scan(
        &self,
        site: &AwsSite,
        regions: &[String],
        exists: Exists<'_>,
    ) -> Result<Listing, AwsError> {
        let home = self.account(site, &site.account).await?;
        let mut listing = Listing {
            home: site.clone(),
            ..Listing::default()
        };
        // Records first: a cluster that is created meanwhile has its balancer before its record.
        for zone in home.list(Zone, By::Nothing, "").await? {
            let it = &zone.attributes;
            let is_left = it.owners().any(|it| !exists(it));
            if it.is_taken || (is_left && !dns::is_under(&it.name, dns::LOCAL_DOMAIN)) {
                let records = home.list(Record, By::Zone, &zone.id).await?.into_iter();
                let pointer = |record: Found| {
                    Pointer::new(record.id, &record.attributes, it.is_taken, regions)
                };
                listing.records.extend(records.filter_map(pointer));
            }
            listing.zones.extend(it.is_taken.then(|| it.name.clone()));
        }
        let places = Vec::from_iter(regions.iter().map(|region| Place {
            region: region.clone(),
            ..home.clone()
        }));
        let mut lists = Vec::new();
        for at in &places {
            lists.extend(REGIONAL.into_iter().chain(BESIDES).map(|kind| async move {
                let all = at.list(kind, By::Nothing, "").await;
                Ok::<_, AwsError>((at, kind, all.map_err(|it| it.in_region(&at.region))?))
            }));
        }
        let mut lists = stream::iter(lists).buffer_unordered(AT_ONCE);
        while let Some((at, kind, all)) = lists.try_next().await? {
            for found in all.into_iter().filter(|it| at.owns(it)) {
                keep(&mut listing, at, kind, found, exists);
            }
        }
        let global = [Zone, IamRole, Profile, Provider].map(|kind| (&home, kind));
        for (at, kind) in global
            .into_iter()
            .chain(places.iter().map(|at| (at, Bucket)))
        {
            listing.tagged.extend(at.list_by_name(kind, exists).await?);
        }
        Ok(listing)
    }
}
