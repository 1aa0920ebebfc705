<!-- An L1, for the nsevd on L0: eight guests with keys of their own, and 16 GiB for guests that share its key.
     'nsevctl deploy' writes such XML itself. This one boots files of your own, and has its kernel measured. -->
<domain type='kvm'>
  <name>l1</name>
  <metadata>
    <nsev:guest xmlns:nsev="urn:nsev:guest:1" tenant="provider" variant="sev-snp" attestation="hardware">
      <nsev:nested asids="8">
        <nsev:window size-mib="16384"/>
      </nsev:nested>
    </nsev:guest>
  </metadata>
  <memory unit='GiB'>48</memory>
  <vcpu>8</vcpu>
  <cpu mode='custom'>
    <model>EPYC-Milan</model>
  </cpu>
  <os>
    <type arch='x86_64' machine='q35'>hvm</type>
    <kernel>/var/lib/libvirt/boot/l1/vmlinuz</kernel>
    <initrd>/var/lib/libvirt/boot/l1/initrd</initrd>
    <cmdline>console=ttyS0 systemd.import_credentials=no</cmdline>
  </os>
  <features>
    <acpi/>
  </features>
  <devices>
    <disk type='file'>
      <source file='/var/lib/libvirt/images/l1.img'/>
      <target dev='vda' bus='virtio'/>
    </disk>
    <interface type='network'>
      <source network='default'/>
      <model type='virtio'/>
      <driver name='qemu'/>
    </interface>
    <serial type='pty'/>
  </devices>
</domain>
