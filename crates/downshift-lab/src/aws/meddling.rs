//! What people, and other clusters, do in a cluster's AWS account.

use jiff::Timestamp;

use super::{AWS_REGION, Account, AwsRequest, AwsService};
use crate::Scene;

impl Scene {
    #[track_caller]
    fn in_aws(&self, action: &str, parameters: &[(&str, &str)], result: &str) -> String {
        self.must(
            self.world()
                .moto
                .call(Account::Customer, action, parameters, result),
        )
    }

    #[track_caller]
    pub fn runs_in_aws(&self, instance: &str) -> bool {
        self.exists_in_aws(instance)
    }

    /// Changes when an instance or a VPC endpoint was made. The instance was last started as before.
    #[track_caller]
    pub fn redate_in_aws(&self, id: &str, made: Timestamp) {
        self.must(self.world().moto.redate(id, made));
    }

    /// Attaches a new volume as `device`, and returns its id.
    #[track_caller]
    pub fn attach_in_aws(&self, instance: &str, device: &str, goes_with_it: bool) -> String {
        let zone = format!("{AWS_REGION}a");
        let volume = self.in_aws(
            "CreateVolume",
            &[("AvailabilityZone", &zone), ("Size", "1")],
            "volumeId",
        );
        let instance = ("InstanceId", instance);
        self.in_aws(
            "AttachVolume",
            &[instance, ("VolumeId", &volume), ("Device", device)],
            "",
        );
        if goes_with_it {
            let mapping = [
                instance,
                ("BlockDeviceMapping.1.DeviceName", device),
                ("BlockDeviceMapping.1.Ebs.DeleteOnTermination", "true"),
            ];
            self.in_aws("ModifyInstanceAttribute", &mapping, "");
        }
        volume
    }

    /// For an instance with no other volume.
    #[track_caller]
    pub fn root_volume_in_aws(&self, instance: &str) -> String {
        let filter = [
            ("Filter.1.Name", "attachment.instance-id"),
            ("Filter.1.Value.1", instance),
        ];
        self.in_aws("DescribeVolumes", &filter, "volumeId")
    }

    #[track_caller]
    pub fn add_policy_to_role(&self, role: &str) {
        let policy = r#"{"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": "s3:GetObject", "Resource": "*"}]}"#;
        let parameters = [
            ("RoleName", role),
            ("PolicyName", "added"),
            ("PolicyDocument", policy),
        ];
        let request = AwsRequest::query(AwsService::Iam, "PutRolePolicy", &parameters);
        let (status, body) = self.must(self.world().moto.request(Account::Customer, &request));
        assert_eq!(status, 200, "{body}");
    }

    #[track_caller]
    pub fn forbid_termination(&self, instance: &str) {
        let parameters = [
            ("InstanceId", instance),
            ("DisableApiTermination.Value", "true"),
        ];
        self.in_aws("ModifyInstanceAttribute", &parameters, "");
    }
}
