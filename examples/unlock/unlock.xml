<!-- attestation="hardware" has the kernel, the initrd and the command line measured. The disk is not. -->
<domain type='kvm'>
  <name>unlock</name>
  <metadata>
    <nsev:guest xmlns:nsev="urn:nsev:guest:1" l1="untrusted" variant="sev-snp" attestation="hardware"/>
  </metadata>
  <memory unit='MiB'>256</memory>
  <vcpu>1</vcpu>
  <cpu mode='custom' check='none'>
    <model>EPYC-Milan</model>
  </cpu>
  <os>
    <type arch='x86_64' machine='q35'>hvm</type>
    <kernel>/var/lib/libvirt/boot/unlock/vmlinuz</kernel>
    <initrd>/var/lib/libvirt/boot/unlock/initrd</initrd>
    <cmdline>console=ttyS0 quiet swiotlb=4096 address=192.168.122.70/24</cmdline>
  </os>
  <features>
    <acpi/>
  </features>
  <on_reboot>destroy</on_reboot>
  <devices>
    <disk type='file'>
      <source file='/var/lib/libvirt/images/unlock/disk.img'/>
      <target dev='vda' bus='virtio'/>
    </disk>
    <interface type='bridge'>
      <source bridge='virbr0'/>
      <model type='virtio'/>
      <driver name='qemu'/>
      <rom enabled='no'/>
    </interface>
    <serial type='file'>
      <source path='/var/log/libvirt/qemu/unlock-console.log'/>
    </serial>
    <controller type='usb' model='none'/>
  </devices>
</domain>
