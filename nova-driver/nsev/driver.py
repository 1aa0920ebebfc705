# SPDX-License-Identifier: LGPL-2.1-or-later
"""Nova's libvirt driver, with nsevd deciding on each protected server. See docs/openstack.md."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast

import nova.conf
import os_resource_classes
from nova import context as nova_context
from nova import exception, objects
from nova.compute import power_state, task_states, vm_states
from nova.compute.provider_tree import ProviderTree
from nova.virt import hardware
from nova.virt.libvirt import blockinfo, config
from nova.virt.libvirt.driver import LibvirtDriver
from oslo_log import log

from . import placement, privsep, request
from .bus import NsevError, Result

CONF = nova.conf.CONF
LOG = log.getLogger(__name__)

# Nova shows a user neither why a server was rescheduled, nor the fault of one that is not in error.
REFUSAL_KEY = "nsev_refusal"
METADATA_LENGTH = 255
RELAUNCH_SEC = 60


def nsevd(method: str, *arguments: object) -> Result:
    return cast(Result, privsep.call(method, *arguments))


def is_protected(instance: objects.Instance) -> bool:
    return bool(request.required_traits(instance.flavor, instance.image_meta))


def tell_user(instance: objects.Instance, reason: str) -> None:
    instance.metadata[REFUSAL_KEY] = reason[:METADATA_LENGTH]
    instance.save()


@contextmanager
def reporting_refusals(instance: objects.Instance) -> Iterator[None]:
    try:
        yield
    except NsevError as error:
        tell_user(instance, str(error))
        # After the other exception Nova would call the server active, as though it had been rebuilt.
        if instance.task_state in task_states.rebuild_states and instance.host == CONF.host:
            raise exception.BuildAbortException(instance_uuid=instance.uuid, reason=str(error)) from None
        raise exception.ComputeResourcesUnavailable(reason=str(error)) from None


def list_guests() -> Iterator[Result]:
    cursor: str | None = ""
    while cursor is not None:
        page = nsevd("ListPage", cursor, 0)
        yield from page["guests"]
        cursor = page.get("cursor")


def release(instance: objects.Instance) -> None:
    try:
        nsevd("Delete", instance.uuid, True)
    except NsevError as error:
        LOG.warning("nsevd keeps this server's resources for now: %s", error, instance=instance)


class NsevDriver(LibvirtDriver):  # type: ignore[misc]
    def update_provider_tree(self, provider_tree: ProviderTree, nodename: str, allocations: Any = None) -> None:
        before = provider_tree.data(nodename)
        super().update_provider_tree(provider_tree, nodename, allocations)
        response = self.virtapi.reportclient.get(f"/resource_providers/{before.uuid}/usages")
        response.raise_for_status()
        allocated = response.json()["usages"]

        try:
            capacity = nsevd("Capacity")
            traits, pools = placement.traits(capacity), placement.inventories(capacity, allocated)
        except NsevError as error:
            LOG.warning("This host takes no protected servers: %s", error)
            traits, pools = set(), {}

        # Nova's own count of ASIDs goes, or each would be there twice. An inventory that is in use cannot go.
        inventory = provider_tree.data(nodename).inventory
        inventory.pop(os_resource_classes.MEM_ENCRYPTION_CONTEXT, None)
        for name in before.inventory.keys() - inventory.keys():
            if allocated.get(name):
                inventory[name] = placement.inventory(before.inventory[name]["total"], placement.MAX_TOTAL)
        provider_tree.update_inventory(nodename, inventory | pools)
        provider_tree.remove_traits(nodename, *filter(request.TRAIT.match, before.traits - traits))
        provider_tree.add_traits(nodename, *traits)

    def get_available_resource(self, nodename: str) -> Any:
        """Nova calls this periodically, just before it updates Placement."""
        try:
            self._mend_reservations()
        except NsevError as error:
            LOG.warning("Cannot compare nsevd's reservations with Nova's servers: %s", error)
        return super().get_available_resource(nodename)

    def _mend_reservations(self) -> None:
        """A reboot of the host loses them all, and one stays behind if its server leaves while nsevd is down."""
        guests = {guest["uuid"]: guest for guest in list_guests()
                  if guest["state"] == "reserved" or not guest["standing"]}
        if not guests:
            return
        cordoned = nsevd("Capacity")["cordoned"]
        for instance in objects.InstanceList.get_by_filters(nova_context.get_admin_context(read_deleted="yes"),
                                                            {"uuid": list(guests)}, expected_attrs=[]):
            guest = guests[instance.uuid]
            here = instance.host == CONF.host and not instance.deleted
            if not instance.deleted and (instance.task_state or instance.vm_state == vm_states.RESIZED):
                continue
            try:
                if not here and guest["state"] == "reserved":
                    nsevd("Delete", instance.uuid, False)
                elif here and not guest["standing"] and not (cordoned and guest["state"] == "defined"):
                    nsevd("ReserveStanding", self._definition(instance), {})
            except (NsevError, exception.InstanceNotFound) as error:
                LOG.warning("Cannot mend this server's reservation: %s", error, instance=instance)

    def _definition(self, instance: objects.Instance) -> str:
        return str(self._host.get_guest(instance).get_xml_desc(dump_inactive=True))

    def _get_guest_config(self, instance: objects.Instance, network_info: Any, image_meta: objects.ImageMeta,
                          *arguments: Any, **options: Any) -> config.LibvirtConfigGuest:
        guest = super()._get_guest_config(instance, network_info, image_meta, *arguments, **options)
        if not is_protected(instance):
            return guest

        # These are Nova's own choices, which an encrypted guest cannot use. nsevd chooses the firmware.
        unfit = [config.LibvirtConfigGuestFeatureVMCoreInfo]
        if hardware.get_secure_boot_constraint(instance.flavor, image_meta) != "required":
            unfit.append(config.LibvirtConfigGuestFeatureSMM)
            guest.os_loader = guest.os_loader_type = guest.os_loader_secure = guest.os_loader_stateless = None
            guest.os_nvram_template = None
        guest.features = [feature for feature in guest.features if type(feature) not in unfit]
        return guest

    def _get_guest_xml(self, context: nova_context.RequestContext, instance: objects.Instance, *arguments: Any,
                       **options: Any) -> str:
        # The server's own image, since a rescue image must not change its protection.
        asked = request.read(instance.flavor, instance.image_meta)
        xml: str = super()._get_guest_xml(context, instance, *arguments, **options)
        return self._render(instance, asked, xml) if asked else xml

    def _render(self, instance: objects.Instance, asked: request.Request, xml: str) -> str:
        with reporting_refusals(instance):
            # An administrator can name a host, and so get past the scheduler.
            capacity = nsevd("Capacity")
            if lacking := asked.traits - placement.traits(capacity):
                raise NsevError(f"this host does not offer {', '.join(sorted(lacking))}")

            plan = nsevd("Render", xml, {"tenant": instance.project_id,
                                         **placement.request_options(asked.offer, asked.attested)})
            has = request.resources(instance.flavor)
            if short := [f"resources:{name}={amount}" for name, amount in placement.resources(capacity, plan).items()
                         if has[name] < amount]:
                raise NsevError(f"the flavor needs {' '.join(short)}")
            return str(plan["xml"])

    def _create_guest(self, context: nova_context.RequestContext, xml: str, instance: objects.Instance,
                      *arguments: Any, **options: Any) -> Any:
        if is_protected(instance):
            with reporting_refusals(instance):
                nsevd("ReserveStanding", xml, {})
            if instance.metadata.pop(REFUSAL_KEY, None):
                instance.save()
        return super()._create_guest(context, xml, instance, *arguments, **options)

    def destroy(self, context: nova_context.RequestContext, instance: objects.Instance, network_info: Any,
                block_device_info: Any = None, destroy_disks: bool = True, destroy_secrets: bool = True) -> None:
        super().destroy(context, instance, network_info, block_device_info, destroy_disks, destroy_secrets)
        # A start and a hard reboot keep the secrets. After those, and in a rebuild, the server comes back at once.
        if destroy_secrets and instance.task_state not in task_states.rebuild_states and is_protected(instance):
            release(instance)

    def confirm_migration(self, context: nova_context.RequestContext, migration: objects.Migration,
                          instance: objects.Instance, network_info: Any) -> None:
        super().confirm_migration(context, migration, instance, network_info)
        if instance.host != CONF.host and is_protected(instance):
            release(instance)

    def get_info(self, instance: objects.Instance, use_cache: bool = True) -> hardware.InstanceInfo:
        """An ES or SNP guest that reboots is off until nsevd has launched it again. Nova would stop it for that."""
        deadline = time.monotonic() + RELAUNCH_SEC
        while (info := super().get_info(instance, use_cache)).state == power_state.SHUTDOWN:
            try:
                if not is_protected(instance) or nsevd("Show", instance.uuid)["state"] in ("reserved", "defined"):
                    break
            except NsevError:
                break
            if time.monotonic() > deadline:
                break
            time.sleep(0.1)
        return info

    def reboot(self, context: nova_context.RequestContext, instance: objects.Instance, *arguments: Any,
               **options: Any) -> None:
        """Nova ends the guest before it makes the new XML, which is too late to learn of a refusal."""
        if (asked := request.read(instance.flavor, instance.image_meta)) and self.instance_exists(instance):
            self._render(instance, asked, self._definition(instance))
        super().reboot(context, instance, *arguments, **options)

    def rebuild(self, context: nova_context.RequestContext, instance: objects.Instance, image_meta: objects.ImageMeta,
                *arguments: Any, **options: Any) -> None:
        """Nova deletes the disk before it makes the new XML."""
        if not options["evacuate"] and request.read(instance.flavor, image_meta):
            disks = blockinfo.get_disk_info(CONF.libvirt.virt_type, instance, image_meta)
            self._get_guest_xml(context, instance, options["network_info"], disks, image_meta)
        super().rebuild(context, instance, image_meta, *arguments, **options)

    def migrate_disk_and_power_off(self, context: nova_context.RequestContext, instance: objects.Instance, dest: str,
                                   flavor: objects.Flavor, *arguments: Any, **options: Any) -> str:
        """Another protection needs other firmware, and Nova cannot go back once the new host has the disk."""
        try:
            if request.read(flavor, instance.image_meta) != request.read(instance.flavor, instance.image_meta):
                raise exception.ResizeError(reason="the new flavor has another protection; make a new server instead")
        except (exception.InvalidInput, exception.ResizeError) as error:
            tell_user(instance, error.format_message())
            raise exception.InstanceFaultRollback(error) from None
        return str(super().migrate_disk_and_power_off(context, instance, dest, flavor, *arguments, **options))

    def suspend(self, context: nova_context.RequestContext, instance: objects.Instance) -> None:
        if is_protected(instance):
            reason = "an encrypted server's memory cannot be saved; pause or stop it instead"
            tell_user(instance, reason)
            raise exception.InstanceFaultRollback(exception.InstanceSuspendFailure(reason=reason))
        super().suspend(context, instance)

    def check_can_live_migrate_source(self, context: nova_context.RequestContext, instance: objects.Instance,
                                      *arguments: Any, **options: Any) -> Any:
        if is_protected(instance):
            reason = "an encrypted server cannot move while it runs; use a cold migration instead"
            tell_user(instance, reason)
            raise exception.MigrationPreCheckError(reason=reason)
        return super().check_can_live_migrate_source(context, instance, *arguments, **options)
