"""Takes a VPC, a zone, a role and a bucket apart in the wrong order, with AWS's own SDK.

Arguments: the gateway's URL and the delays in seconds. The gateway gives short pages.
"""

import json
import sys
import time

import boto3
from botocore.config import Config
from botocore.exceptions import ClientError

URL, DELAY, REGION = sys.argv[1], float(sys.argv[2]), "eu-west-1"
TAGS = [{"Key": "cluster", "Value": "ours"}]
OURS = [{"Name": "tag:cluster", "Values": ["other", "our*"]}]
THEIRS = [{"Name": "tag-key", "Values": ["a", "b"]}]


def client(service, account="111111111111", region=REGION):
    config = Config(retries={"total_max_attempts": 1}, s3={"addressing_style": "path"})
    keys = {"aws_access_key_id": f"AKIALAB0{account}", "aws_secret_access_key": "none"}
    return boto3.client(service, region, endpoint_url=URL, config=config, **keys)


def refused(code, call, **parameters):
    try:
        call(**parameters)
    except ClientError as error:
        assert error.response["Error"]["Code"] == code, error
    else:
        raise AssertionError(f"{call.__name__} did not answer {code}")


def listed(api, action, key, **parameters):
    pages = [it.get(key, []) for it in api.get_paginator(action).paginate(**parameters)]
    assert all(len(page) <= 1 for page in pages), action
    return sum(pages, [])


def tagged(kind):
    return {"TagSpecifications": [{"ResourceType": kind, "Tags": TAGS}]}


def failures(answer):
    return [it["Error"]["Code"] for it in answer["Unsuccessful"]]


def network():
    ec2, elb, elbv2 = client("ec2"), client("elb"), client("elbv2")
    vpc = ec2.create_vpc(CidrBlock="10.0.0.0/16", **tagged("vpc"))["Vpc"]["VpcId"]
    in_vpc = {"Filters": [{"Name": "vpc-id", "Values": [vpc]}]}
    options = ec2.create_dhcp_options(DhcpConfigurations=[{"Key": "domain-name", "Values": ["a"]}])
    options = options["DhcpOptions"]["DhcpOptionsId"]
    ec2.associate_dhcp_options(DhcpOptionsId=options, VpcId=vpc)
    subnet = ec2.create_subnet(VpcId=vpc, CidrBlock="10.0.0.0/24")["Subnet"]["SubnetId"]
    main = listed(ec2, "describe_route_tables", "RouteTables", **in_vpc)[0]["RouteTableId"]
    table = ec2.create_route_table(VpcId=vpc)["RouteTable"]["RouteTableId"]
    ec2.associate_route_table(RouteTableId=table, SubnetId=subnet)
    gateway = ec2.create_internet_gateway()["InternetGateway"]["InternetGatewayId"]
    attachment = {"InternetGatewayId": gateway, "VpcId": vpc}
    ec2.attach_internet_gateway(**attachment)
    address = ec2.allocate_address(Domain="vpc", **tagged("elastic-ip"))["AllocationId"]
    nat = ec2.create_nat_gateway(SubnetId=subnet, AllocationId=address, **tagged("natgateway"))
    nat = nat["NatGateway"]["NatGatewayId"]
    nodes, front, named = (
        ec2.create_security_group(VpcId=vpc, GroupName=it, Description=it, **tagged("security-group"))["GroupId"]
        for it in "abc"
    )
    rule = {"IpProtocol": "-1", "UserIdGroupPairs": [{"GroupId": named}]}
    ec2.authorize_security_group_ingress(GroupId=nodes, IpPermissions=[rule])
    instance = ec2.run_instances(
        ImageId="ami-12345678", MinCount=1, MaxCount=1, SubnetId=subnet, SecurityGroupIds=[nodes]
    )["Instances"][0]["InstanceId"]
    ec2.create_key_pair(KeyName="k", KeyType="ed25519", **tagged("key-pair"))
    ec2.create_launch_template(LaunchTemplateName="ours", LaunchTemplateData={"KeyName": "k"}, **tagged("launch-template"))
    volume = ec2.create_volume(AvailabilityZone=f"{REGION}a", Size=1, **tagged("volume"))["VolumeId"]
    ec2.create_snapshot(VolumeId=volume, **tagged("snapshot"))
    ec2.attach_volume(VolumeId=volume, InstanceId=instance, Device="/dev/sdf")
    listener = {"Protocol": "tcp", "LoadBalancerPort": 80, "InstancePort": 80}
    elb.create_load_balancer(LoadBalancerName="c", Listeners=[listener], Subnets=[subnet], SecurityGroups=[front])
    balancer = elbv2.create_load_balancer(Name="n", Type="network", Subnets=[subnet])
    balancer = {"LoadBalancerArn": balancer["LoadBalancers"][0]["LoadBalancerArn"]}
    targets = elbv2.create_target_group(Name="t", Protocol="TCP", Port=80, VpcId=vpc)
    targets = {"TargetGroupArn": targets["TargetGroups"][0]["TargetGroupArn"]}
    elbv2.create_listener(Protocol="TCP", Port=80, DefaultActions=[{"Type": "forward", **targets}], **balancer)
    service = ec2.create_vpc_endpoint_service_configuration(
        NetworkLoadBalancerArns=list(balancer.values()), **tagged("vpc-endpoint-service")
    )["ServiceConfiguration"]
    endpoints = [
        ec2.create_vpc_endpoint(VpcId=vpc, **it, **tagged("vpc-endpoint"))["VpcEndpoint"]["VpcEndpointId"]
        for it in (
            {"ServiceName": service["ServiceName"], "VpcEndpointType": "Interface", "SubnetIds": [subnet]},
            {"ServiceName": f"com.amazonaws.{REGION}.s3", "RouteTableIds": [table]},
        )
    ]
    service = service["ServiceId"]

    for action, key, name, count in (
        ("vpcs", "Vpcs", "Filters", 1),
        ("nat_gateways", "NatGateways", "Filter", 1),
        ("security_groups", "SecurityGroups", "Filters", 3),
        ("vpc_endpoints", "VpcEndpoints", "Filters", 2),
        ("vpc_endpoint_service_configurations", "ServiceConfigurations", "Filters", 1),
        ("launch_templates", "LaunchTemplates", "Filters", 1),
        ("volumes", "Volumes", "Filters", 1),
        ("snapshots", "Snapshots", "Filters", 1),
    ):
        assert len(listed(ec2, f"describe_{action}", key, **{name: OURS})) == count, action
        assert not listed(ec2, f"describe_{action}", key, **{name: THEIRS}), action
    refused("InvalidParameterValue", ec2.describe_route_tables, MaxResults=1000)
    refused("InvalidParameterCombination", ec2.describe_vpcs, VpcIds=[vpc], MaxResults=5)
    ec2.delete_key_pair(KeyPairId=ec2.describe_key_pairs(Filters=OURS)["KeyPairs"][0]["KeyPairId"])
    assert not ec2.describe_key_pairs()["KeyPairs"]
    template = ec2.describe_launch_templates()["LaunchTemplates"][0]["LaunchTemplateId"]
    ec2.delete_launch_template(LaunchTemplateId=template)
    refused("InvalidLaunchTemplateId.NotFound", ec2.delete_launch_template, LaunchTemplateId=template)
    by_id = [{"Name": "vpc-endpoint-id", "Values": endpoints[:1]}]
    assert len(listed(ec2, "describe_vpc_endpoints", "VpcEndpoints", Filters=by_id)) == 1
    refused("InvalidParameter", ec2.delete_vpc_endpoints, VpcEndpointIds=[f"vpce-{n}" for n in range(26)])
    assert ec2.describe_addresses(Filters=OURS)["Addresses"]
    assert listed(elb, "describe_load_balancers", "LoadBalancerDescriptions")
    assert listed(elbv2, "describe_target_groups", "TargetGroups")
    interfaces = listed(ec2, "describe_network_interfaces", "NetworkInterfaces", **in_vpc)
    assert sorted(it["RequesterManaged"] for it in interfaces) == [False] + [True] * 4
    for it in interfaces:
        refused("InvalidNetworkInterface.InUse", ec2.delete_network_interface, NetworkInterfaceId=it["NetworkInterfaceId"])

    refused("DependencyViolation", ec2.delete_route_table, RouteTableId=main)
    refused("DependencyViolation", ec2.delete_security_group, GroupId=named)
    rules = ec2.describe_security_groups(GroupIds=[nodes])["SecurityGroups"][0]["IpPermissions"]
    ec2.revoke_security_group_ingress(GroupId=nodes, IpPermissions=rules)
    ec2.delete_security_group(GroupId=named)
    refused("InvalidIPAddress.InUse", ec2.release_address, AllocationId=address)
    refused("ResourceInUse", elbv2.delete_target_group, **targets)
    refused("ResourceInUse", elbv2.delete_load_balancer, **balancer)
    delete_service = lambda: failures(ec2.delete_vpc_endpoint_service_configurations(ServiceIds=[service]))
    assert delete_service() == ["ExistingVpcEndpointConnections"]
    assert len(listed(ec2, "describe_vpc_endpoint_connections", "VpcEndpointConnections")) == 1
    assert not failures(ec2.reject_vpc_endpoint_connections(ServiceId=service, VpcEndpointIds=endpoints[:1]))
    assert not delete_service()
    protect = lambda on: elbv2.modify_load_balancer_attributes(
        Attributes=[{"Key": "deletion_protection.enabled", "Value": on}], **balancer
    )
    protect("true")
    refused("OperationNotPermitted", elbv2.delete_load_balancer, **balancer)
    protect("false")

    # Each check follows its deletion at once, while the delay lasts.
    ec2.delete_nat_gateway(NatGatewayId=nat)
    refused("AuthFailure", ec2.release_address, AllocationId=address)
    ec2.terminate_instances(InstanceIds=[instance])
    refused("DependencyViolation", ec2.delete_security_group, GroupId=nodes)
    refused("VolumeInUse", ec2.delete_volume, VolumeId=volume)
    assert not failures(ec2.delete_vpc_endpoints(VpcEndpointIds=endpoints))
    elbv2.delete_load_balancer(**balancer)
    elb.delete_load_balancer(LoadBalancerName="c")
    refused("DependencyViolation", ec2.delete_security_group, GroupId=front)
    refused("DependencyViolation", ec2.detach_internet_gateway, **attachment)
    refused("DependencyViolation", ec2.delete_subnet, SubnetId=subnet)
    yield

    assert failures(ec2.delete_vpc_endpoints(VpcEndpointIds=endpoints[:1])) == ["InvalidVpcEndpoint.NotFound"]
    refused("NatGatewayNotFound", ec2.delete_nat_gateway, NatGatewayId="nat-0")
    refused("InvalidInstanceID.NotFound", ec2.terminate_instances, InstanceIds=[instance, "i-0"])
    assert listed(ec2, "describe_instances", "Reservations")[0]["Instances"][0]["State"]["Name"] == "terminated"
    assert len(ec2.describe_route_tables(RouteTableIds=[table])["RouteTables"][0]["Routes"]) == 1
    elbv2.delete_target_group(**targets)
    elbv2.delete_target_group(**targets)
    ec2.delete_volume(VolumeId=volume)
    ec2.release_address(AllocationId=address)
    ec2.delete_subnet(SubnetId=subnet)
    ec2.delete_route_table(RouteTableId=table)
    ec2.detach_internet_gateway(**attachment)
    refused("DependencyViolation", ec2.delete_vpc, VpcId=vpc)
    for group in (nodes, front):
        ec2.delete_security_group(GroupId=group)
    refused("DependencyViolation", ec2.delete_dhcp_options, DhcpOptionsId=options)
    ec2.delete_vpc(VpcId=vpc)
    ec2.delete_dhcp_options(DhcpOptionsId=options)


def dns():
    api, vpc = client("route53"), {"VPCRegion": REGION, "VPCId": "vpc-1"}
    private = {"VPC": vpc, "HostedZoneConfig": {"PrivateZone": True}}
    zone = api.create_hosted_zone(Name="a.test", CallerReference="1", **private)["HostedZone"]["Id"]
    api.create_hosted_zone(Name="b.test", CallerReference="2")
    client("route53", "444444444444").create_hosted_zone(Name="c.test", CallerReference="3", **private)
    assert len(listed(api, "list_hosted_zones", "HostedZones")) == 2
    assert api.list_hosted_zones_by_name(DNSName="aa.test")["HostedZones"][0]["Name"] == "b.test."
    assert api.list_tags_for_resources(ResourceType="hostedzone", ResourceIds=[zone.split("/")[-1]])["ResourceTagSets"]
    assert api.list_hosted_zones_by_vpc(**vpc)["NextToken"]

    def change(action, records):
        changes = [{"Action": action, "ResourceRecordSet": it} for it in records]
        api.change_resource_record_sets(HostedZoneId=zone, ChangeBatch={"Changes": changes})

    alias = {"DNSName": "lb.test", "HostedZoneId": "Z1", "EvaluateTargetHealth": False}
    delegation = {"Name": "sub.a.test", "Type": "NS", "TTL": 5, "ResourceRecords": [{"Value": "ns."}]}
    change("CREATE", [{"Name": "*.apps.a.test", "Type": "A", "AliasTarget": alias}, delegation])
    _, _, wildcard, _ = listed(api, "list_resource_record_sets", "ResourceRecordSets", HostedZoneId=zone)
    assert wildcard["Name"] == r"\052.apps.a.test."
    moved = {**wildcard, "AliasTarget": {**alias, "DNSName": "other.test"}}
    refused("InvalidChangeBatch", change, action="DELETE", records=[delegation, moved])
    change("DELETE", [wildcard])
    refused("InvalidChangeBatch", change, action="DELETE", records=[wildcard])
    refused("HostedZoneNotEmpty", api.delete_hosted_zone, Id=zone)
    change("DELETE", [delegation])
    api.delete_hosted_zone(Id=zone)
    refused("NoSuchHostedZone", api.delete_hosted_zone, Id=zone)


def identities():
    api = client("iam")
    for name in "ab":
        api.create_role(RoleName=name, AssumeRolePolicyDocument=json.dumps({}), Tags=TAGS)
    api.create_instance_profile(InstanceProfileName="a", Tags=TAGS)
    api.attach_role_policy(RoleName="a", PolicyArn="arn:aws:iam::aws:policy/service-role/ROSAWorkerInstancePolicy")
    found = listed(api, "list_roles", "Roles") + listed(api, "list_instance_profiles", "InstanceProfiles")
    assert len(found) == 3 and not any(it.get("Tags") for it in found)
    assert api.list_instance_profile_tags(InstanceProfileName="a")["Tags"] == TAGS
    assert listed(api, "list_role_tags", "Tags", RoleName="a") == TAGS
    assert listed(api, "list_attached_role_policies", "AttachedPolicies", RoleName="a")
    refused("DeleteConflict", api.delete_role, RoleName="a")


def shares():
    api = client("ram")
    for name in "aab":
        api.create_resource_share(name=name, tags=[{"key": "cluster", "value": name}])
    wanted = [{"tagKey": "cluster", "tagValues": ["a"]}]
    found = listed(api, "get_resource_shares", "resourceShares", resourceOwner="SELF", tagFilters=wanted)
    assert [it["tags"][0]["value"] for it in found] == ["a", "a"]
    api.delete_resource_share(resourceShareArn=found[0]["resourceShareArn"])
    refused("UnknownResourceException", api.delete_resource_share, resourceShareArn="arn:aws:ram:::none")


def buckets():
    api = client("s3")
    for name in ("one", "two"):
        api.create_bucket(Bucket=name, CreateBucketConfiguration={"LocationConstraint": REGION})
    assert len(listed(api, "list_buckets", "Buckets", BucketRegion=REGION)) == 2
    refused("AccessDenied", client("s3", "333333333333").delete_bucket, Bucket="two")
    api.put_bucket_versioning(Bucket="one", VersioningConfiguration={"Status": "Enabled"})
    for key in "aabc":
        api.put_object(Bucket="one", Key=key, Body=b"x")
    api.head_object(Bucket="one", Key="a")
    api.delete_object(Bucket="one", Key="b")
    assert len(listed(api, "list_objects_v2", "Contents", Bucket="one")) == 2
    refused("BucketNotEmpty", api.delete_bucket, Bucket="one")
    # Each page goes before the next is read, and with it the version that the marker names.
    for page in api.get_paginator("list_object_versions").paginate(Bucket="one"):
        (it,) = page.get("Versions", []) + page.get("DeleteMarkers", [])
        api.delete_objects(Bucket="one", Delete={"Objects": [{"Key": it["Key"], "VersionId": it["VersionId"]}]})
    api.delete_bucket(Bucket="one")
    refused("NoSuchBucket", api.delete_bucket, Bucket="one")


teardown = network()
next(teardown)
over = time.monotonic() + DELAY
for part in (dns, identities, shares, buckets):
    part()
time.sleep(max(0, over - time.monotonic()))
next(teardown, None)
