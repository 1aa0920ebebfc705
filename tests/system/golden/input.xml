<domain type='kvm'>
  <name>golden</name>
  <uuid>0f1e2d3c-4b5a-4978-8695-a4b3c2d1e0f9</uuid>
  <metadata>
    <app:note xmlns:app="urn:example:app" kept="yes">R&amp;D</app:note>
  </metadata>
  <!-- Comments are kept too. -->
  <memory unit='GiB'>2</memory>
  <vcpu>2</vcpu>
  <os>
    <type arch='x86_64' machine='q35'>hvm</type>
    <kernel>/boot/vmlinuz</kernel>
  </os>
  <devices>
    <emulator>/usr/bin/qemu-system-x86_64</emulator>
    <memballoon model='virtio' autodeflate='on'>
      <stats period='10'/>
    </memballoon>
  </devices>
</domain>
