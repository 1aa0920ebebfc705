<domain type='kvm'>
  <name>tenant</name>
  <uuid>1f1e2d3c-4b5a-4978-8695-a4b3c2d1e0f9</uuid>
  <metadata>
    <nsev:guest xmlns:nsev="urn:nsev:guest:1" tenant="acme"/>
  </metadata>
  <memory unit='KiB'>524289</memory>
  <vcpu>2</vcpu>
  <os>
    <type arch='x86_64' machine='q35'>hvm</type>
    <kernel>/var/lib/libvirt/images/nsev/acme/vmlinuz</kernel>
    <cmdline>console=ttyS0 root=/dev/vda</cmdline>
  </os>
  <features>
    <acpi/>
  </features>
  <devices>
    <disk type='file'>
      <driver type='qcow2'/>
      <source file='/var/lib/libvirt/images/nsev/acme/root.qcow2'/>
      <backingStore/>
      <target dev='vda'/>
    </disk>
    <disk type='file' device='cdrom'>
      <source file='/var/lib/libvirt/images/nsev/acme/seed.iso'/>
      <target dev='sda' bus='sata'/>
    </disk>
    <interface type='network'>
      <mac address='52:54:00:00:00:01'/>
      <source network='default'/>
      <model type='virtio'/>
    </interface>
    <console type='pty'/>
    <channel type='unix'>
      <target type='virtio' name='org.qemu.guest_agent.0'/>
    </channel>
    <video>
      <model type='vga'/>
    </video>
    <rng model='virtio'>
      <backend model='random'>/dev/urandom</backend>
    </rng>
    <panic model='isa'/>
  </devices>
  <launchSecurity type='sev-snp' vcek='no'>
    <policy>0x30000</policy>
    <hostData>AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=</hostData>
  </launchSecurity>
</domain>
