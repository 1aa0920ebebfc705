<domain type='xen'>
  <name>shop</name>
  <metadata>
    <nsev:guest xmlns:nsev="urn:nsev:guest:1" tenant="shop" l1="trusted"/>
  </metadata>
  <memory unit='GiB'>1</memory>
  <vcpu>2</vcpu>
  <os>
    <type arch='x86_64'>xen</type>
    <kernel>/var/lib/libvirt/images/nsev/shop/vmlinuz</kernel>
    <initrd>/var/lib/libvirt/images/nsev/shop/initrd.img</initrd>
    <cmdline>console=hvc0 root=/dev/xvda</cmdline>
  </os>
  <devices>
    <disk type='file' device='disk'>
      <source file='/var/lib/libvirt/images/nsev/shop/root.img'/>
      <target dev='xvda' bus='xen'/>
    </disk>
    <interface type='network'>
      <source network='default'/>
    </interface>
    <console type='pty'/>
  </devices>
</domain>
