"""Instances, and what they start from and store on."""

from moto.ec2.models.key_pairs import KeyPair

from .registry import ec2_of, in_ec2, maker, setter


@maker
def instance(step):
    ec2 = ec2_of(step)
    reservation = ec2.run_instances(
        "ami-12345678",
        1,
        None,
        [],
        instance_type="m5.large",
        is_instance_type_default=True,
        region_name=step.region,
        subnet_id=step.subnet,
        security_group_ids=step.groups,
        associate_public_ip=step.public,
        key_name=getattr(step, "key", None),
        tags={"volume": step.part_tags},
    )
    [made] = reservation.instances
    # An m5.large's, which AWS describes and moto does not.
    made.cpu_options = {"CoreCount": 1, "ThreadsPerCore": 2}
    nic = made.nics[0]
    nic.delete_on_termination = True
    nic.add_tags(step.part_tags)
    volumes = [ec2.volumes[it.volume_id] for it in made.block_device_mapping.values()]
    if step.profile:
        ec2.associate_iam_instance_profile(made.id, iam_instance_profile_name=step.profile)

    def set_time(time):
        made.launch_time = nic.attach_time = time
        for it in volumes:
            it.create_time = it.attachment.attach_time = time

    def purge():
        if made.state != "terminated":
            made.terminate()
        ec2.reservations.pop(reservation.id)

    return in_ec2(
        ec2,
        made.id,
        exists=lambda: made.state != "terminated",
        remove=lambda: ec2.terminate_instances([made.id]),
        purge=purge,
        set_time=set_time,
        aliases=[nic.id] + [it.id for it in volumes],
    )


@maker
def key_pair(step):
    ec2 = ec2_of(step)
    # Importing one would mean generating and parsing a key that nothing uses.
    made = ec2.key_pairs[step.name] = KeyPair(step.name, "rsa", "00:00", b"", b"", {}, ec2)
    return in_ec2(
        ec2,
        made.id,
        exists=lambda: step.name in ec2.key_pairs,
        remove=lambda: ec2.key_pairs.pop(step.name),
        set_time=setter(made, "create_time"),
        aliases=[step.name],
    )


@maker
def launch_template(step):
    ec2 = ec2_of(step)
    data = {"ImageId": "ami-12345678", "IamInstanceProfile": {"Name": step.profile}}
    made = ec2.create_launch_template(step.name, "", data, {"launch-template": step.tags})
    return in_ec2(
        ec2,
        made.id,
        ec2.launch_templates,
        remove=lambda: ec2.delete_launch_template(None, made.id),
        set_time=setter(made, "create_time"),
        aliases=[step.name],
    )


@maker
def volume(step):
    ec2 = ec2_of(step)
    made = ec2.create_volume(1, step.zone, volume_type="gp3")
    if step.instance:
        ec2.attach_volume(made.id, step.instance, "/dev/xvdaa", False)

    def remove():
        if made.attachment:
            ec2.detach_volume(made.id, step.instance, "/dev/xvdaa")
        ec2.volumes.pop(made.id)

    return in_ec2(ec2, made.id, ec2.volumes, remove=remove, set_time=setter(made, "create_time"))


@maker
def snapshot(step):
    ec2 = ec2_of(step)
    made = ec2.create_snapshot(step.volume, step.description)
    return in_ec2(ec2, made.id, ec2.snapshots, set_time=setter(made, "start_time"))
