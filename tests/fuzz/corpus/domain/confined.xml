<domain type='kvm'>
  <name>a</name>
  <memory>4096</memory>
  <os>
    <type>hvm</type>
    <kernel>/var/lib/libvirt/images/nsev/default/k</kernel>
  </os>
  <devices>
    <disk>
      <driver type='qcow2'/>
      <source file='/var/lib/libvirt/images/nsev/default/a.qcow2'/>
      <backingStore/>
    </disk>
    <interface type='network'/>
    <memballoon model='virtio'/>
  </devices>
</domain>
